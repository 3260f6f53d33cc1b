// Finds the longest part of any pair's wait for a completion that lies inside a period.
//
// A pair waits while it has a task outstanding or a lane blocked. After a failure, or a batch that
// its halted source has missed, it waits until that lane completes a task or its flow stops.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "harness/checkers/path_availability.h"
#include "harness/workload/run_history.h"

namespace moonquake::harness {

class StallMeter {
 public:
  struct Stall {
    NodePair pair{};
    Paths::Period period{};
  };

  StallMeter(const History& history, Paths::Period bounds) : history_(history), bounds_(bounds) {}

  // As Witness's.
  void submitted(const Task& task);
  void concluded(const Task& task);
  void blocked(LaneIndex lane, bool is_blocked);
  void missedBatch(LaneIndex lane);

  Stall longest() const;

 private:
  enum class Cause : std::uint8_t { kBlocked, kFailed, kMissed };

  struct Wait {
    TimePoint since{};
    std::uint64_t outstanding = 0;
    /// What else keeps the pair waiting, and until when at the latest.
    std::map<std::pair<LaneIndex, Cause>, TimePoint> causes;
  };

  /// Accounts for the pair's wait up to now. It must be called before each change to the wait.
  Wait& update(LaneIndex lane);
  /// Now, or the earlier time at which the wait ran out.
  TimePoint endOf(const Wait& wait) const;
  void keepLonger(Stall& longest, NodePair pair, const Wait& wait) const;

  const History& history_;
  Paths::Period bounds_;
  std::map<std::pair<NodeIndex, NodeIndex>, Wait> waits_;
  Stall longest_;
};

}  // namespace moonquake::harness
