#include "harness/lockstep/session/exclusive_cpu.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>

namespace moonquake::lockstep {

ExclusiveCpu::ExclusiveCpu() : policy_(sched_getscheduler(0)) {
  sched_getaffinity(0, sizeof allowed_, &allowed_);
  const int current = std::max(sched_getcpu(), 0);
  int chosen = current;
  for (int step = 0; step < CPU_SETSIZE; ++step) {
    const int cpu = (current + step) % CPU_SETSIZE;
    if (!CPU_ISSET(cpu, &allowed_)) continue;
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
    lock_ = FileDescriptor(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (flock(lock_.fd(), LOCK_EX | LOCK_NB) != 0) continue;
    chosen = cpu;
    break;
  }
  cpu_set_t only{};
  CPU_SET(chosen, &only);
  sched_setaffinity(0, sizeof only, &only);
  // Under this policy, a thread that is woken does not preempt the one that is about to wait.
  if (const sched_param none{}; policy_ == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
}

ExclusiveCpu::~ExclusiveCpu() {
  if (const sched_param none{}; policy_ == SCHED_OTHER) sched_setscheduler(0, SCHED_OTHER, &none);
  sched_setaffinity(0, sizeof allowed_, &allowed_);
}

}  // namespace moonquake::lockstep
