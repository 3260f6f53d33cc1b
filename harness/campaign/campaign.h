// Runs a campaign, in child processes, so that a crash or a hang is only a verdict.
#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "harness/run/run.h"
#include "reports/results/results.h"

namespace moonquake::cli {

using EarlyRuns = std::map<std::uint64_t, reports::Run>;

/// Numbered runs, and what to do with their results.
class Campaign {
 public:
  virtual ~Campaign() = default;

  /// It may fall, which gives up the runs under way.
  virtual std::uint64_t size() const = 0;
  /// The result of a run that is not to be started.
  virtual std::optional<reports::Run> skip(std::uint64_t index) const = 0;
  /// Called in the child. What it gives `on_event`, which may be null, is kept if it crashes.
  virtual reports::Run run(std::uint64_t index, const harness::LineSink& on_event) const = 0;
  /// Sets the verdict again, after a crash or a leak was added to the violations.
  virtual void judge(std::uint64_t index, reports::Run& run) const = 0;

  /// Called in rising order of `index`, whichever run ended first.
  virtual void finished(std::uint64_t index, reports::Run run) = 0;
  /// Called between runs and, while children work, several times a second. `early` has the runs
  /// that have ended behind one that has not.
  virtual void waiting(const EarlyRuns& early) = 0;
};

struct Isolation {
  bool in_process = false;  ///< No children, and so one job and no time limit.
  /// Runs start processes of their own, which end when they do. These are waited for too.
  bool adopt = false;
  /// A child may go on to further runs, as a fork costs more than a short run. The runs must leave
  /// nothing behind. One that fails or prints is done again, as the first of a new child.
  bool streaks = false;
  std::size_t jobs = 1;
  Duration time_limit = std::chrono::minutes(5);  ///< Wall time, for each run.
};

/// Returns early if `interrupted()`, and throws std::system_error if a child cannot be started. In
/// both cases the runs that had ended are passed to `finished`, and no child is left.
void runCampaign(Campaign& campaign, const Isolation& isolation);

}  // namespace moonquake::cli
