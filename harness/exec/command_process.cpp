#include "harness/exec/command_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "engine/util/text/strings.h"
#include "harness/exec/executable.h"
#include "harness/process/posix_util.h"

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
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) harness::throwErrno("pipe");
  const FileDescriptor error_pipe = harness::checkFd(ends[0], "pipe");
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    std::signal(SIGPIPE, kInheritedSigpipe == SIG_IGN ? SIG_IGN : SIG_DFL);
    std::signal(SIGCHLD, kInheritedSigchld == SIG_IGN ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &saved_mask_, nullptr);
    execve(path.c_str(), harness::makeArgv(argv).data(), harness::makeArgv(environment).data());
    const int error = errno;
    _exit(write(ends[1], &error, sizeof error) < 0 ? 1 : 0);
  }
  int error = errno;
  close(ends[1]);
  if (pid_ > 0 && read(error_pipe.fd(), &error, sizeof error) <= 0) return;
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
  errno = error;
  harness::throwErrno("cannot run " + text::quote(path));
}

void CommandProcess::handleSignals() {
  signalfd_siginfo info{};
  while (!ended() && read(fd(), &info, sizeof info) > 0) {
    const auto signal = static_cast<int>(info.ssi_signo);
    const auto sender = static_cast<pid_t>(info.ssi_pid);
    if (signal == SIGCHLD) {
      if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
      continue;
    }
    if (!fromTerminal(info) && sender != pid_ && sender != getpid()) kill(pid_, signal);
    if (signal == SIGTSTP) raiseUnblocked(signal);
  }
}

int CommandProcess::propagateExit() const {
  if (WIFEXITED(*status_)) return WEXITSTATUS(*status_);
  // Only the child's core dump is wanted, and not this process's.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(*status_), SIG_DFL);
  raiseUnblocked(WTERMSIG(*status_));
  return 128 + WTERMSIG(*status_);
}

}  // namespace moonquake::exec
