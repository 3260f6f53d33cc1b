// A child process that executes one run, or several in sequence. A run that fails or prints counts
// only if it was the child's first, which starts from the same heap in every child. So a crash or a
// leak is always attributed to the seed that caused it.
#pragma once

#include <moonquake/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"
#include "engine/util/wait_timer.h"
#include "harness/campaign/run_watchdog.h"
#include "harness/run/run.h"
#include "reports/results/results.h"

namespace moonquake::campaign {

/// A ring buffer of the last lines of a run's timeline, and its count of events. It is in memory
/// that a forked child shares with its parent, so the lines survive a crash. The child adds lines,
/// and the parent reads them after the child has ended.
class TimelineTailBuffer {
 public:
  TimelineTailBuffer();
  ~TimelineTailBuffer();

  TimelineTailBuffer(const TimelineTailBuffer&) = delete;
  TimelineTailBuffer& operator=(const TimelineTailBuffer&) = delete;

  /// A long line is truncated.
  void add(std::string_view line);
  /// Returns the oldest line first.
  std::vector<std::string> lines() const;
  std::atomic<std::uint64_t>& eventsExecuted();

 private:
  struct SharedBuffer;
  SharedBuffer* shared_;
};

class RunProcess {
 public:
  using RunFunction =
      std::function<reports::RunResult(std::size_t nth, const harness::RunOptions& watch)>;

  struct Outcome {
    reports::RunResult run;
    /// True if a crash or a leak was added to the run's violations, so that its verdict is out of
    /// date.
    bool needs_new_verdict = false;
  };

  /// Forks, so the caller must have no other threads. The child dies with this object, or this
  /// process. It always executes the first of the `runs`, and may stop before any later one.
  RunProcess(const RunFunction& run_function, std::size_t runs, RunWatchdog watchdog);

  /// Enforces the limits, and returns the runs that have ended since the last call. Call it at
  /// least once a second: a longer gap counts as one second, so that Ctrl-Z does not make a run
  /// look hung.
  std::vector<Outcome> poll();
  bool ended() const { return !child_; }

 private:
  int childMain(const RunFunction& run_function, std::size_t runs);
  std::vector<Outcome> readResults();
  Outcome firstRunOutcome(int status, Duration elapsed) const;

  RunWatchdog watchdog_;
  SuspendTolerantStopwatch timer_;
  /// When the child was told to abort, because the watchdog had expired.
  std::optional<Duration> aborted_at_;
  /// How much of `result_` has been parsed. In that file a newline ends each run but the last.
  std::size_t bytes_read_ = 0;
  FileDescriptor output_;
  FileDescriptor result_;
  TimelineTailBuffer events_;
  ChildProcess child_;
};

}  // namespace moonquake::campaign
