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

using harness::Descriptor;

sighandler_t handlerOf(int signal) noexcept {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

// As the caller left them, which is how the child is to have them. This process changes both.
const sighandler_t kCallersOnPipe = handlerOf(SIGPIPE);
const sighandler_t kCallersOnChild = handlerOf(SIGCHLD);

Descriptor catchSignals(sigset_t& before) {
  sigset_t caught;
  sigfillset(&caught);
  for (const int signal : {SIGTTIN, SIGTTOU}) sigdelset(&caught, signal);
  sigprocmask(SIG_BLOCK, &caught, &before);
  return {signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"};
}

/// The terminal sends these to the child too.
bool fromTerminal(const signalfd_siginfo& info) {
  const auto signal = static_cast<int>(info.ssi_signo);
  return info.ssi_code == SI_KERNEL &&
         (signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP || signal == SIGWINCH);
}

void suffer(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

Child::Child(const std::string& path, const std::vector<std::string>& words,
             const std::vector<std::string>& environment)
    : signals_(catchSignals(mask_before_)) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) harness::throwErrno("pipe");
  const Descriptor failures(ends[0], "pipe");
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    std::signal(SIGPIPE, kCallersOnPipe == SIG_IGN ? SIG_IGN : SIG_DFL);
    std::signal(SIGCHLD, kCallersOnChild == SIG_IGN ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
    execve(path.c_str(), harness::pointersTo(words).data(),
           harness::pointersTo(environment).data());
    const int error = errno;
    _exit(write(ends[1], &error, sizeof error) < 0 ? 1 : 0);
  }
  int error = errno;
  close(ends[1]);
  if (pid_ > 0 && read(failures.get(), &error, sizeof error) <= 0) return;
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
  errno = error;
  harness::throwErrno("cannot run " + text::quote(path));
}

void Child::attend() {
  signalfd_siginfo info{};
  while (!ended() && read(fd(), &info, sizeof info) > 0) {
    const auto signal = static_cast<int>(info.ssi_signo);
    const auto sender = static_cast<pid_t>(info.ssi_pid);
    if (signal == SIGCHLD) {
      if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
      continue;
    }
    if (!fromTerminal(info) && sender != pid_ && sender != getpid()) kill(pid_, signal);
    if (signal == SIGTSTP) suffer(signal);
  }
}

int Child::endLikewise() const {
  if (WIFEXITED(*status_)) return WEXITSTATUS(*status_);
  // The child's core is the one that is wanted.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(*status_), SIG_DFL);
  suffer(WTERMSIG(*status_));
  return 128 + WTERMSIG(*status_);
}

}  // namespace moonquake::exec
