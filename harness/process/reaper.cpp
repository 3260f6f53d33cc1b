#include "harness/process/reaper.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"

namespace moonquake::harness {
namespace {

constexpr int kTermGraceMs = 3000;

pid_t spawnInSession(const std::vector<std::string>& args) {
  const std::vector<char*> argv = makeArgv(args);

  sigset_t none;
  sigemptyset(&none);
  std::signal(SIGPIPE, SIG_DFL);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  if (posix_spawn(&pid, argv[0], nullptr, &attributes, argv.data(), environ) != 0) _exit(127);
  return pid;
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

}  // namespace

pid_t spawnUnderReaper(std::vector<std::string> args, const FileDescriptor& socket,
                       const FileDescriptor& errors) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGTERM);
  sigaddset(&awaited, SIGCHLD);
  const pid_t parent = getpid();
  if (const pid_t reaper = forkChild(errors, SIGTERM); reaper != 0) return reaper;

  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  if (getppid() != parent) _exit(1);
  setsid();  // The reaper must survive a SIGKILL to the caller's whole process group.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  dup2(socket.fd(), STDIN_FILENO);
  dup2(socket.fd(), STDOUT_FILENO);
  closefrom(STDERR_FILENO + 1);
  const pid_t command = spawnInSession(args);
  closefrom(0);
  while (sigwaitinfo(&awaited, nullptr) != SIGTERM && waitpid(command, nullptr, WNOHANG) == 0) {
  }
  terminateGroup(command);
  _exit(0);
}

}  // namespace moonquake::harness
