// A process for one run, or for a streak of them. A verdict other than a quiet one counts only from
// a child's first run, which starts from the same heap in every child. So a crash or a leak belongs
// to its seed and to no other.
#pragma once

#include <moonquake/types.h>
#include <sys/types.h>

#include <functional>
#include <vector>

#include "harness/campaign/event_ring.h"
#include "harness/process/checked_fd.h"
#include "harness/run/run.h"
#include "reports/results/results.h"

namespace moonquake::cli {

class Child {
 public:
  using Work = std::function<reports::Run(std::size_t nth, const harness::LineSink& on_event)>;

  struct Outcome {
    reports::Run run;
    /// A crash or a leak was added to the run's violations, and its verdict is out of date.
    bool amended = false;
  };

  /// Forks, so the caller must have no other threads. The child dies with this process.
  /// It does the first of `runs`, and may leave out any number from the end.
  Child(const Work& work, std::size_t runs, Duration time_limit);
  /// Kills the child if it still runs.
  ~Child();

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Enforces the time limit, and gives the runs that have ended since the last call. Call it at
  /// least once a second: a longer gap counts as one second, so that Ctrl-Z does not make a run
  /// look hung.
  std::vector<Outcome> poll();
  bool ended() const { return pid_ < 0; }

 private:
  [[noreturn]] void live(const Work& work, std::size_t runs) noexcept;
  std::vector<Outcome> handedBack();
  Outcome soleOutcome(int status) const;
  std::string causeOfDeath(int status) const;

  Duration time_limit_;
  Duration age_{0};
  std::chrono::steady_clock::time_point polled_ = std::chrono::steady_clock::now();
  bool hung_ = false;
  std::size_t taken_ = 0;  ///< Bytes of `result_`, in which a newline ends each run but the last.
  harness::Descriptor output_;
  harness::Descriptor result_;
  EventRing events_;
  pid_t pid_;
};

}  // namespace moonquake::cli
