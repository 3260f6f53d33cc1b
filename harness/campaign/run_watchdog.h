// Decides when a run has used up its time or its memory, and whether it was then stuck or only
// slow.
#pragma once

#include <moonquake/types.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "harness/scenario/expect.h"

namespace moonquake::campaign {

/// A live run waits in real time, so it is charged wall time. Any other is charged the CPU time of
/// its processes, which does not depend on the machine's load, and the wall time for which they are
/// all blocked.
class RunWatchdog {
 public:
  RunWatchdog(Duration time_limit, std::size_t memory_limit, harness::RunMode mode)
      : time_limit_(time_limit), memory_limit_(memory_limit), mode_(mode) {}

  /// Call it several times a second, with the run's process, the wall time since that started, and
  /// the events that the run has executed.
  void update(pid_t process, Duration elapsed, std::uint64_t events);

  bool expired() const { return used_ > time_limit_ || out_of_memory_; }
  /// Whether the simulator has spent half of the time limit in one event. Nodes in the other modes
  /// have processes of their own, and the run itself reports one that hangs.
  bool stuck() const;
  /// Says why it has expired.
  std::string reason() const;

 private:
  Duration time_limit_;
  std::size_t memory_limit_;
  harness::RunMode mode_;
  Duration used_{};
  Duration sampled_at_{};
  Duration cpu_time_{};
  std::uint64_t events_ = 0;
  Duration used_at_last_event_{};
  bool out_of_memory_ = false;
};

}  // namespace moonquake::campaign
