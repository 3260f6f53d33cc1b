// Another process that does what a test tells it.
#pragma once

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

#include "engine/platform/os/file_descriptor.h"

namespace moonquake::test {

/// It is forked at once, so make it before any thread. `State` is what it keeps between orders.
template <typename State>
class Child {
 public:
  /// A lambda with no captures, which is at the same address in both processes.
  using Order = std::string (*)(State&, const std::string& argument);

  Child() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), 0);
    os::Descriptor its_end(ends[1]);
    socket_ = os::Descriptor(ends[0]);
    pid_ = fork();
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    socket_ = std::move(its_end);
    obey();
  }
  ~Child() { kill(); }

  std::string run(Order order, const std::string& argument = "") {
    begin(order, argument);
    return answer();
  }
  void begin(Order order, const std::string& argument = "") {
    say(std::string(reinterpret_cast<const char*>(&order), sizeof order) + argument);
  }
  std::string answer() {
    const std::string heard = hear();
    return heard.empty() ? "the child has ended" : heard.substr(1);
  }

  pid_t pid() const { return pid_; }
  /// Each returns once it has happened.
  void kill() {
    if (pid_ <= 0) return;
    ::kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }
  void freeze() const {
    ::kill(pid_, SIGSTOP);
    awaitFrozen();
  }
  void awaitFrozen() const {
    siginfo_t info{};
    waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
    EXPECT_EQ(info.si_code, CLD_STOPPED);
  }
  void thaw() const { ::kill(pid_, SIGCONT); }

 private:
  void say(const std::string& text) const {
    send(socket_.fd(), text.data(), text.size(), MSG_NOSIGNAL);
  }

  std::string hear() const {
    std::string text(4096, 0);
    const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.fd(), text.data(), text.size(), 0));
    return text.substr(0, std::max<ssize_t>(size, 0));
  }

  [[noreturn]] void obey() {
    State state;
    for (std::string text; !(text = hear()).empty();) {
      Order order = nullptr;
      text.copy(reinterpret_cast<char*>(&order), sizeof order);
      say("=" + order(state, text.substr(sizeof order)));
    }
    _exit(0);
  }

  os::Descriptor socket_;
  pid_t pid_ = 0;
};

}  // namespace moonquake::test
