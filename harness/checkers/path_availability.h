// Which paths between two nodes worked, and when, going by the faults that were in force.
#pragma once

#include "harness/workload/node_settings.h"
#include "harness/workload/run_history.h"

#include <optional>
#include <vector>

namespace moonquake::harness {

class Paths {
 public:
  struct Period {
    TimePoint from;
    TimePoint to;

    Duration length() const { return to - from; }
  };

  explicit Paths(const History& history);

  const Tuning& tuning(NodeIndex node) const { return tunings_[node]; }
  /// Those that both nodes have.
  std::vector<TransportType> transports(NodePair pair) const;
  /// The one of those that the source tries first, for tasks with that hint; UNSPEC if none.
  TransportType firstChoice(NodePair pair, TransportType hint) const;

  /// The longest part of the period in which one fault let nothing pass between the two, if any.
  std::optional<Period> longestOutage(NodePair pair, Period period) const;
  /// Whether one fault let nothing pass between the two all through the period.
  bool isCutOff(NodePair pair, Period period) const;
  /// Whether no fault at all was in force between the two.
  bool isUndisturbed(NodePair pair, Period period) const { return spellsOn(pair, period).empty(); }
  /// Whether no fault touched the control channel, nor the transport (for RDMA: one of its rails).
  bool works(NodePair pair, TransportType type, Period period) const;
  /// Whether any fault between the two was one that makes attempts fail.
  bool refuses(NodePair pair, Period period) const;

 private:
  std::vector<const Spell*> spellsOn(NodePair pair, Period period) const;

  const History& history_;
  std::vector<Tuning> tunings_;
};

}  // namespace moonquake::harness
