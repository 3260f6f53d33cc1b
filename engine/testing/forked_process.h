// A child process that runs the commands that a test sends it.
#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::test {

/// The constructor forks, so create this before any thread. `State` is what the child keeps between
/// commands.
template <typename State>
class ForkedProcess {
 public:
  /// A lambda with no captures, which has the same address in both processes.
  using Command = std::string (*)(State&, const std::string& argument);

  ForkedProcess() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), 0);
    FileDescriptor child_end(ends[1]);
    socket_ = FileDescriptor(ends[0]);
    child_ = ChildProcess::fork([&] {
      socket_ = std::move(child_end);
      return serveCommands();
    });
  }

  std::string run(Command command, const std::string& argument = "") {
    begin(command, argument);
    return awaitResult();
  }
  void begin(Command command, const std::string& argument = "") {
    sendMessage(std::string(reinterpret_cast<const char*>(&command), sizeof command) + argument);
  }
  std::string awaitResult() {
    const std::string received = receiveMessage();
    return received.empty() ? "the child has ended" : received.substr(1);
  }

  pid_t pid() const { return child_.pid(); }
  /// `kill` and `freeze` return only once the signal has taken effect.
  void kill() { child_.kill(); }
  void freeze() const { EXPECT_TRUE(child_.freeze()); }
  void awaitFrozen() const { EXPECT_TRUE(child_.awaitFrozen()); }
  void thaw() const { child_.thaw(); }

 private:
  void sendMessage(const std::string& text) const {
    send(socket_.fd(), text.data(), text.size(), MSG_NOSIGNAL);
  }

  std::string receiveMessage() const {
    std::string text(4096, 0);
    const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.fd(), text.data(), text.size(), 0));
    return text.substr(0, std::max<ssize_t>(size, 0));
  }

  [[noreturn]] int serveCommands() {
    State state;
    for (std::string text; !(text = receiveMessage()).empty();) {
      Command command = nullptr;
      text.copy(reinterpret_cast<char*>(&command), sizeof command);
      sendMessage("=" + command(state, text.substr(sizeof command)));
    }
    _exit(0);
  }

  FileDescriptor socket_;
  ChildProcess child_;
};

}  // namespace moonquake::test
