// One run in a process of its own. Each starts from the same heap and leaves nothing behind, so a
// crash or a leak belongs to its seed and to no other.
#pragma once

#include <moonquake/types.h>
#include <sys/types.h>

#include <functional>
#include <optional>

#include "harness/cli/campaign/event_ring.h"
#include "harness/process/descriptor.h"
#include "harness/run/run.h"
#include "reports/results/results.h"

namespace moonquake::cli {

class Child {
 public:
  using Work = std::function<reports::Run(const harness::LineSink& on_event)>;

  struct Outcome {
    reports::Run run;
    /// A crash or a leak was added to the run's violations, and its verdict is out of date.
    bool amended = false;
  };

  /// Forks, so the caller must have no other threads. The child dies with this process.
  Child(const Work& work, Duration time_limit);
  /// Kills the child if it still runs.
  ~Child();

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Enforces the time limit, and gives the outcome once the child has ended. Call it at least once
  /// a second: a longer gap counts as one second, so that Ctrl-Z does not make a run look hung.
  std::optional<Outcome> poll();

 private:
  [[noreturn]] void live(const Work& work) noexcept;
  Outcome outcome(int status) const;
  std::string causeOfDeath(int status) const;

  Duration time_limit_;
  Duration age_{0};
  std::chrono::steady_clock::time_point polled_ = std::chrono::steady_clock::now();
  bool hung_ = false;
  harness::Descriptor output_;
  harness::Descriptor result_;
  EventRing events_;
  pid_t pid_;
};

}  // namespace moonquake::cli
