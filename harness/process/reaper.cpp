#include "harness/process/reaper.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace moonquake::harness {
namespace {

constexpr int kTermGraceMs = 3000;

void startSession() {
  setsid();
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void terminateGroup(pid_t group) {
  kill(-group, SIGTERM);
  for (int waited = 0; waited < kTermGraceMs; ++waited, usleep(1000)) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (kill(-group, 0) != 0) return;
  }
  kill(-group, SIGKILL);
}

[[noreturn]] void runReaper(const std::vector<std::string>& args, int socket, pid_t parent) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGTERM);
  sigaddset(&awaited, SIGCHLD);
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  // Until now, an inherited handler would have taken the SIGTERM for the parent's death.
  if (getppid() != parent) _exit(1);
  setsid();  // The reaper must survive a SIGKILL to the caller's whole process group.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  dup2(socket, STDIN_FILENO);
  dup2(socket, STDOUT_FILENO);
  closefrom(STDERR_FILENO + 1);
  ChildProcess command = ChildProcess::exec(args.front(), args, std::nullopt, {}, startSession);
  closefrom(0);
  while (sigwaitinfo(&awaited, nullptr) != SIGTERM && !command.poll()) {
  }
  terminateGroup(command.pid());
  _exit(0);
}

}  // namespace

ChildProcess spawnUnderReaper(const std::vector<std::string>& args, const FileDescriptor& socket,
                              const FileDescriptor& errors) {
  const pid_t parent = getpid();
  return ChildProcess::fork([&]() -> int { runReaper(args, socket.fd(), parent); },
                            {.output = errors.fd(), .exit_signal = SIGTERM});
}

}  // namespace moonquake::harness
