#include "harness/exec/command_process.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/process/file_io.h"

namespace moonquake::exec {
namespace {

sighandler_t handlerOf(int signal) noexcept {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

// These are the dispositions that this process inherited. It changes both, and must restore them
// for the child.
const sighandler_t kInheritedSigpipe = handlerOf(SIGPIPE);
const sighandler_t kInheritedSigchld = handlerOf(SIGCHLD);

FileDescriptor makeSignalFd(sigset_t& saved_mask) {
  sigset_t caught;
  sigfillset(&caught);
  for (const int signal : {SIGTTIN, SIGTTOU}) sigdelset(&caught, signal);
  sigprocmask(SIG_BLOCK, &caught, &saved_mask);
  return harness::checkFd(signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd");
}

/// The terminal sends these signals to the child too, so they must not be forwarded.
bool fromTerminal(const signalfd_siginfo& info) {
  const auto signal = static_cast<int>(info.ssi_signo);
  return info.ssi_code == SI_KERNEL &&
         (signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP || signal == SIGWINCH);
}

void raiseUnblocked(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

CommandProcess::CommandProcess(const std::string& path, const std::vector<std::string>& argv,
                               const std::vector<std::string>& environment)
    : signal_fd_(makeSignalFd(saved_mask_)) {
  child_ = ChildProcess::exec(path, argv, environment, {.core_files = true}, [this] {
    std::signal(SIGPIPE, kInheritedSigpipe == SIG_IGN ? SIG_IGN : SIG_DFL);
    std::signal(SIGCHLD, kInheritedSigchld == SIG_IGN ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &saved_mask_, nullptr);
  });
}

void CommandProcess::handleSignals() {
  signalfd_siginfo info{};
  while (!ended() && read(fd(), &info, sizeof info) > 0) {
    const auto signal = static_cast<int>(info.ssi_signo);
    const auto sender = static_cast<pid_t>(info.ssi_pid);
    if (signal == SIGCHLD) {
      child_.poll();
      continue;
    }
    if (!fromTerminal(info) && sender != child_.pid() && sender != getpid()) child_.signal(signal);
    if (signal == SIGTSTP) raiseUnblocked(signal);
  }
}

int propagateExit(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  // Only the child's core dump is wanted, and not this process's.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(status), SIG_DFL);
  raiseUnblocked(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace moonquake::exec
