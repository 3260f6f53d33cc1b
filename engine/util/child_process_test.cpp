#include "engine/util/child_process.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

namespace moonquake {
namespace {

using namespace std::chrono_literals;

/// The alarm ends a child that a failing test has left behind.
[[noreturn]] int sleepUntilKilled() {
  alarm(120);
  while (true) pause();
}

bool diedOf(int status, int signal) { return WIFSIGNALED(status) && WTERMSIG(status) == signal; }

struct Pipe {
  Pipe() {
    std::array ends{-1, -1};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    reader = FileDescriptor(ends[0]);
    writer = FileDescriptor(ends[1]);
  }

  /// Returns what has been written, or "" once no process has the write end.
  std::string readSome() const {
    pollfd input{.fd = reader.fd(), .events = POLLIN, .revents = 0};
    if (poll(&input, 1, 30'000) != 1) return "timed out";
    std::string text(1000, '\0');
    text.resize(read(reader.fd(), text.data(), text.size()));
    return text;
  }

  FileDescriptor reader;
  FileDescriptor writer;
};

TEST(ChildProcess, KeepsTheStatusOfAChildThatHasExited) {
  ChildProcess child = ChildProcess::fork([] { return 7; });
  EXPECT_FALSE(child.awaitFrozen());
  EXPECT_EQ(WEXITSTATUS(child.kill()), 7);
  EXPECT_FALSE(child);
  EXPECT_EQ(child.poll(), child.wait());
}

TEST(ChildProcess, AnExceptionAbortsTheChild) {
  const Pipe output;
  ChildProcess child = ChildProcess::fork([]() -> int { throw std::runtime_error("thrown"); },
                                          {.output = output.writer.fd()});
  EXPECT_NE(child.wait(), 0);
  EXPECT_THAT(output.readSome(), testing::HasSubstr("thrown"));
}

TEST(ChildProcess, AWaitEndsAtItsTimeoutAndLeavesTheChildRunning) {
  ChildProcess child = ChildProcess::fork(sleepUntilKilled);
  EXPECT_EQ(child.waitFor(5ms), std::nullopt);
  EXPECT_TRUE(child.signal(SIGTERM));
  EXPECT_TRUE(diedOf(child.waitFor(60s).value_or(0), SIGTERM));
}

TEST(ChildProcess, AFrozenChildTakesASignalOnlyOnceItIsThawed) {
  ChildProcess child = ChildProcess::fork(sleepUntilKilled);
  EXPECT_TRUE(child.freeze());
  siginfo_t info{};
  waitid(P_PID, child.pid(), &info, WSTOPPED | WNOHANG | WNOWAIT);
  EXPECT_EQ(info.si_code, CLD_STOPPED);
  child.signal(SIGTERM);
  EXPECT_EQ(child.waitFor(20ms), std::nullopt);
  child.thaw();
  EXPECT_TRUE(diedOf(child.waitFor(30s).value_or(0), SIGTERM));
}

TEST(ChildProcess, TheDestructorKillsAndReaps) {
  const pid_t pid = ChildProcess::fork(sleepUntilKilled).pid();
  EXPECT_EQ(waitpid(pid, nullptr, WNOHANG), -1);
}

TEST(ChildProcess, AnInheritedCopyDoesNotSignalTheChild) {
  ChildProcess first = ChildProcess::fork(sleepUntilKilled);
  EXPECT_EQ(ChildProcess::fork([&first] { return first.signal(SIGKILL) ? 1 : 0; }).wait(), 0);
  first.signal(SIGTERM);
  EXPECT_TRUE(diedOf(first.wait(), SIGTERM));
}

TEST(ChildProcess, DiesWhenItsParentIsKilled) {
  Pipe held;
  ChildProcess parent = ChildProcess::fork([&held] {
    const ChildProcess child = ChildProcess::fork(
        [&held] { return write(held.writer.fd(), "up", 2) == 2 ? sleepUntilKilled() : 1; });
    return sleepUntilKilled();
  });
  held.writer = FileDescriptor();
  ASSERT_EQ(held.readSome(), "up");
  parent.kill();
  EXPECT_EQ(held.readSome(), "");
}

TEST(ChildProcess, HasAStatusEvenIfSigchldWasIgnored) {
  const auto inner_status = [] {
    std::signal(SIGCHLD, SIG_IGN);
    return WEXITSTATUS(ChildProcess::fork([] { return 7; }).wait());
  };
  EXPECT_EQ(WEXITSTATUS(ChildProcess::fork(inner_status).wait()), 7);
}

TEST(ChildProcess, RunsAProgramWithItsEnvironmentAndOutput) {
  const Pipe output;
  ChildProcess child =
      ChildProcess::exec("/bin/sh", {"sh", "-c", "echo $0 $WORD; exit 3", "one"},
                         std::vector<std::string>{"WORD=two"}, {.output = output.writer.fd()});
  EXPECT_EQ(WEXITSTATUS(child.wait()), 3);
  EXPECT_EQ(output.readSome(), "one two\n");
}

TEST(ChildProcess, SaysWhyAProgramCannotRun) {
  EXPECT_THAT([] { ChildProcess::exec("/no/such/program", {"program"}); },
              testing::ThrowsMessage<std::system_error>(
                  testing::ContainsRegex("cannot run ./no/such/program.: No such file")));
}

}  // namespace
}  // namespace moonquake
