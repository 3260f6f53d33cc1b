// Starts, signals and reaps a child process, for the harness and for tests. The engine itself never
// forks. An object belongs to one thread, which must outlive the child, since the kernel sends the
// parent-death signal when the thread that forked exits.
#pragma once

#include <fcntl.h>
#include <moonquake/types.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "engine/util/file_descriptor.h"
#include "engine/util/text/strings.h"
#include "engine/util/wait_timer.h"

namespace moonquake {

struct ChildOptions {
  /// The descriptor that becomes the child's standard output and error, or -1 to inherit both.
  int output = -1;
  /// The child receives this when its ChildProcess is destroyed, or when its parent dies.
  int exit_signal = SIGKILL;
  /// It is off by default, since a thousand failing seeds must not leave a thousand core files.
  bool core_files = false;
};

/// Owns a child process, and converts to false if it has none or has reaped it. A status is in the
/// form that `waitpid` gives. Starting and waiting throw std::system_error if they fail.
class ChildProcess {
 public:
  /// The child exits with what `main` returns, and runs no destructors or exit handlers. An
  /// exception that leaves `main` aborts it.
  static ChildProcess fork(const std::function<int()>& main, const ChildOptions& options = {}) {
    // The program that started this one may have left SIGCHLD ignored, and the kernel would then
    // discard the child's status.
    if (struct sigaction action{};
        sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
      std::signal(SIGCHLD, SIG_DFL);
    }
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t pid = ::fork();
    if (pid < 0) fail(errno, "cannot start a process");
    if (pid == 0) runChild(main, options, parent);
    return {pid, options.exit_signal};
  }

  /// Returns once the program has replaced the child, and throws if it could not. Without an
  /// `environment`, it inherits this process's. `before_exec` runs in the child.
  static ChildProcess exec(const std::string& path, const std::vector<std::string>& args,
                           const std::optional<std::vector<std::string>>& environment = {},
                           const ChildOptions& options = {},
                           const std::function<void()>& before_exec = {}) {
    const std::vector<char*> argv = nullTerminated(args);
    const std::vector<char*> envp = environment ? nullTerminated(*environment) : nullTerminated({});
    std::array ends{-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno, "cannot open a pipe");
    const FileDescriptor error_reader(ends[0]);
    FileDescriptor error_writer(ends[1]);
    ChildProcess child = fork(
        [&] {
          if (before_exec) before_exec();
          execve(path.c_str(), argv.data(), environment ? envp.data() : environ);
          const int error = errno;
          return write(error_writer.fd(), &error, sizeof error) < 0 ? 1 : 0;
        },
        options);
    error_writer = FileDescriptor();
    if (int error = 0; TEMP_FAILURE_RETRY(read(error_reader.fd(), &error, sizeof error)) > 0) {
      child.wait();
      fail(error, "cannot run " + text::quote(path));
    }
    return child;
  }

  ChildProcess() = default;
  ChildProcess(ChildProcess&& other) noexcept { swap(other); }
  ChildProcess& operator=(ChildProcess other) noexcept {
    swap(other);
    return *this;
  }
  /// Sends the exit signal, and waits for the child to end.
  ~ChildProcess() {
    if (signal(exit_signal_)) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }

  explicit operator bool() const { return pid_ > 0 && !status_; }
  pid_t pid() const { return pid_; }
  /// It is empty until `poll`, `waitFor`, `wait` or `kill` has reaped the child.
  std::optional<int> status() const { return status_; }

  /// Sends nothing, and returns false, unless the pid is still that of a child of this process. It
  /// is not once anything has reaped the child, or in a process that has inherited this object.
  bool signal(int number) const {
    siginfo_t info{};
    return *this && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ::kill(pid_, number) == 0;
  }
  /// These wait until the child has stopped or ended, and return whether it has stopped.
  bool freeze() const { return signal(SIGSTOP) && awaitFrozen(); }
  bool awaitFrozen() const {
    siginfo_t info{};
    if (*this) TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT));
    return info.si_code == CLD_STOPPED;
  }
  void thaw() const { signal(SIGCONT); }

  /// These reap the child if it has ended, and return its status.
  std::optional<int> poll() { return reap(WNOHANG); }
  std::optional<int> waitFor(Duration timeout) {
    for (SuspendTolerantStopwatch timer; !poll() && timer.elapsed() < timeout;) usleep(1000);
    return status_;
  }
  int wait() { return reap(0).value_or(0); }
  /// A child that has already exited keeps its own status.
  int kill() {
    signal(SIGKILL);
    return wait();
  }

 private:
  ChildProcess(pid_t pid, int exit_signal) : pid_(pid), exit_signal_(exit_signal) {}

  [[noreturn]] static void fail(int error, const std::string& what) {
    throw std::system_error(error, std::generic_category(), what);
  }

  [[noreturn]] static void runChild(const std::function<int()>& main, const ChildOptions& options,
                                    pid_t parent) noexcept {
    prctl(PR_SET_PDEATHSIG, options.exit_signal);
    if (getppid() != parent) _exit(1);
    if (const rlimit none{0, 0}; !options.core_files) setrlimit(RLIMIT_CORE, &none);
    if (options.output >= 0) {
      dup2(options.output, STDOUT_FILENO);
      dup2(options.output, STDERR_FILENO);
    }
    _exit(main());
  }

  static std::vector<char*> nullTerminated(const std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
    pointers.push_back(nullptr);
    return pointers;
  }

  std::optional<int> reap(int flags) {
    if (!*this) return status_;
    int status = 0;
    const auto ended = TEMP_FAILURE_RETRY(waitpid(pid_, &status, flags));
    if (ended < 0) fail(errno, "cannot wait for a process");
    if (ended > 0) status_ = status;
    return status_;
  }

  void swap(ChildProcess& other) noexcept {
    std::swap(pid_, other.pid_);
    std::swap(exit_signal_, other.exit_signal_);
    std::swap(status_, other.status_);
  }

  pid_t pid_ = 0;
  int exit_signal_ = SIGKILL;
  std::optional<int> status_;
};

}  // namespace moonquake
