#include "harness/exec/lockstep_supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/personality.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

#include "engine/util/text/errno_text.h"
#include "engine/util/text/quantity.h"
#include "harness/exec/executable.h"
#include "harness/process/trace_file.h"

namespace moonquake::exec {
namespace {

/// The session's own descriptors must not take the numbers of closed standard streams.
void openClosedStandardStreams() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

/// The scheduler places what a program maps once it has joined. The kernel places the program
/// itself, its first libraries and its stack.
void stopRandomisingAddresses() {
  if (const int current = personality(0xffffffff);
      current >= 0 && personality(current | ADDR_NO_RANDOMIZE) >= 0)
    return;
  printLine(
      "address randomisation cannot be turned off here, so a program whose course depends on the "
      "addresses of its code may not repeat");
}

void printOutcome(const LockstepResult& result, const LockstepSettings& settings) {
  const auto& [status, outcome] = result;
  const std::string elapsed =
      fmt::format("{:.6f} s", std::chrono::duration<double>(outcome.elapsed).count());
  if (outcome.deadlocked) printLine("deadlock: every thread of the command waits for ever");
  if (outcome.timed_out) {
    printLine(
        fmt::format("the command was still running after {} of virtual time; --timeout sets that",
                    text::formatDuration(settings.time_limit)));
  }
  if (WIFSIGNALED(status) && !outcome.deadlocked && !outcome.timed_out) {
    printLine(fmt::format("the command died of signal {} ({})", WTERMSIG(status),
                          strsignal(WTERMSIG(status))));
  }
  if (settings.stop && !outcome.stopped) printLine("the run ended before it reached --stop-at");
  if (!outcome.unsupported.empty()) {
    printLine(fmt::format("inconclusive: lockstep does not control {}",
                          fmt::join(outcome.unsupported, "; ")));
  }
  printLine(fmt::format("trace hash {:016x}, after {} of virtual time", outcome.hash, elapsed));
  printLine("replay: " + settings.replay);
}

}  // namespace

LockstepResult superviseInLockstep(const FaultPlan& plan, const Command& command,
                                   const LockstepSettings& settings) {
  openClosedStandardStreams();
  stopRandomisingAddresses();
  LockstepResult result;
  {
    const FileDescriptor trace =
        settings.trace ? harness::createTraceFile(*settings.trace, "name another file")
                       : FileDescriptor();
    const lockstep::Session session({.seed = plan.scenario.seed,
                                     .preload = findPreloadLibrary("libmoonquake_lockstep.so"),
                                     .trace_fd = trace.fd(),
                                     .time_limit = settings.time_limit,
                                     .stop = settings.stop,
                                     .disguises_standard_streams = true});
    lockstep::setStopOrigin();
    result.status = supervise(plan, command);
    result.outcome = session.outcome();
  }
  printOutcome(result, settings);
  if (const int error = result.outcome.trace_error)
    throw std::runtime_error("the trace is cut short: " + errorText(error));
  return result;
}

}  // namespace moonquake::exec
