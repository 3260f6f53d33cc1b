// What a campaign's runs have reached: the engine's recovery paths, and pairs of an event and a
// fault. It steers the choice of seeds.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/workload/arena.h"
#include "harness/workload/run_history.h"

namespace moonquake::explore {

/// Its counts lie in shared memory, so forked runs add to them.
class Reach {
 public:
  Reach();

  /// For one run. An event and a fault pair up if the fault begins within 30 us after the
  /// event.
  std::unique_ptr<harness::Witness> witness(const harness::History& history) const;

  /// Of `count` seeds from `first`, that whose aims promise the most that is new. It goes by the
  /// counts, so for a campaign that repeats, call it only while nothing runs.
  std::uint64_t choose(std::uint64_t first, std::uint64_t count);

  std::size_t pairsReached() const;
  std::size_t pairs() const { return tries_.size(); }
  std::vector<std::string> pathsNeverReached() const;

 private:
  class Watcher;

  std::vector<std::uint64_t> tries_;  ///< How often each pair has been aimed at.
  harness::Arena memory_;
  std::span<std::uint64_t> pair_runs_;
  std::span<std::uint64_t> path_events_;
};

}  // namespace moonquake::explore
