// Keeps a run's timeline for the report, at a constant cost for each task and event.
#pragma once

#include "harness/run/bounded_span_list.h"
#include "harness/run/throughput_buckets.h"
#include "harness/workload/run_history.h"
#include "reports/results/timeline.h"

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace moonquake::harness {

class Recorder : public Witness {
 public:
  static constexpr std::size_t kTrafficBuckets = 100;
  static constexpr std::size_t kRecoveryBuckets = 24;
  /// In all lanes together, unless that leaves less than one for each track.
  static constexpr std::size_t kMostSpans = 400;

  /// Adds itself to the history's witnesses.
  explicit Recorder(History& history);

  /// Fills in all but `violation_times`. Call it once, when the run is over.
  void report(reports::Timeline& timeline);

  void concluded(const Task& task) override;
  void emitted(const EngineEvent& event) override;
  void started(NodeIndex node) override;
  void exited(NodeIndex node, const Holdings& left) override;
  void settled() override { settled_ = true; }

 private:
  struct Lane {
    std::optional<Duration> down_since;
    std::map<std::string_view, SpanList> states;
    std::map<std::string_view, SpanList> faults;
    std::map<std::string_view, SpanList> events;
  };

  Duration since(TimePoint time) const { return time - history_.origin(); }
  Duration now() const { return since(history_.now()); }
  void endDowntime(Lane& lane);
  void addSpells();
  void shrinkLanes();

  const History& history_;
  std::vector<Lane> lanes_;
  // Apart, so that a long wait for a deadline does not blur the traffic before it.
  Buckets traffic_;
  Buckets recovery_;
  bool settled_ = false;
};

}  // namespace moonquake::harness
