#include "harness/lockstep/calls/debugger_stop.h"

#include <sys/prctl.h>

#include <ctime>

namespace moonquake::lockstep {
namespace {

void announceStop(std::string_view why) {
  const Machine& m = machine();
  Text heading;
  heading << "lockstep: stopped at " << why;
  if (m.now >= m.stop.origin) heading << ", at " << (m.now - m.stop.origin) / kMicrosecond << "us";
  (heading << "\n").writeTo(kStopFd);
  for (const auto& [id, process] : m.processes) {
    if (process->exited) continue;
    Text line;
    line << "  pid " << process->real_id << ": " << process->name.view();
    if (process == m.current->process)
      line << ", whose thread " << m.current->real_id << " has the turn";
    (line << "\n").writeTo(kStopFd);
  }
  (Text<256>() << "Attach to any of them, and the run goes on with `continue`:\n  gdb -p "
               << currentProcess().real_id
               << " -ex 'handle SIGSYS SIGSEGV nostop noprint pass' -ex 'set {int}"
               << asWord(&m.stop.holding) << " = 0'\n")
      .writeTo(kStopFd);
}

}  // namespace

void allowDebugger() {
  if (machine().stop.wanted) raw(SYS_prctl, PR_SET_PTRACER, static_cast<long>(PR_SET_PTRACER_ANY));
}

void awaitDebugger(std::string_view why) {
  Machine& m = machine();
  m.stop.time = kNever;
  m.stop.at_failure = false;
  m.stop.reached = true;
  m.stop.holding = 1;
  announceStop(why);
  const timespec interval{0, 10 * kMillisecond};
  while (m.stop.holding != 0 && !m.has_signals_from_outside) raw(SYS_nanosleep, &interval, nullptr);
  m.stop.holding = 0;
}

}  // namespace moonquake::lockstep
