// Executes a campaign's runs in child processes, so that a crash or a hang fails only its own run.
#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "harness/process/process_usage.h"
#include "harness/run/run.h"
#include "harness/scenario/expect.h"
#include "reports/results/results.h"

namespace moonquake::campaign {

/// By index, the results of runs that have ended while an earlier run is still going.
using OutOfOrderRuns = std::map<std::uint64_t, reports::RunResult>;

/// A numbered sequence of runs, and the handling of their results.
class Campaign {
 public:
  virtual ~Campaign() = default;

  /// The number of runs. It may decrease, which abandons the runs in progress.
  virtual std::uint64_t size() const = 0;
  /// Returns a result for a run that is to be skipped, or nullopt if the run is to be started.
  virtual std::optional<reports::RunResult> skip(std::uint64_t index) const = 0;
  virtual harness::RunMode modeOf(std::uint64_t index) const = 0;
  /// Called in the child. The run is to take `on_event` and `events_executed`, which may be null,
  /// from `watch`. What it passes to those survives a crash of the child.
  virtual reports::RunResult run(std::uint64_t index, const harness::RunOptions& watch) const = 0;
  /// Recomputes the verdict after a crash or a leak was added to the violations.
  virtual void updateVerdict(std::uint64_t index, reports::RunResult& run) const = 0;

  /// Called in increasing order of `index`, whichever run ended first.
  virtual void onFinished(std::uint64_t index, reports::RunResult run) = 0;
  /// Called between runs and, while children are running, several times a second. `out_of_order`
  /// holds the results that cannot be passed to `onFinished` yet.
  virtual void onPoll(const OutOfOrderRuns& out_of_order) = 0;
};

struct IsolationOptions {
  bool in_process = false;  ///< Starts no children, so there is one job and no time limit.
  /// Set if runs start processes of their own, which exit when the run's child does. The campaign
  /// then waits for those too.
  bool wait_for_orphans = false;
  /// Lets a child execute further runs, since a fork costs more than a short run. The runs must
  /// leave no state behind. A run that fails or prints is repeated as the first run of a new child.
  bool reuse_children = false;
  std::size_t jobs = 1;
  Duration time_limit = std::chrono::minutes(5);  ///< For each run, as RunWatchdog counts it.
  /// For each run. The kernel would otherwise kill a process of its own choice.
  std::size_t memory_limit = harness::machineMemoryBytes() / 4 * 3;
};

/// Returns early if `interrupted()`, and throws std::system_error if a child cannot be started. In
/// both cases the runs that had ended are passed to `onFinished`, and no child is left.
void runCampaign(Campaign& campaign, const IsolationOptions& isolation);

}  // namespace moonquake::campaign
