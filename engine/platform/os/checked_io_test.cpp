#include "engine/platform/os/checked_io.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <string>

#include "engine/testing/expect.h"
#include "engine/testing/forked_process.h"

namespace moonquake::os {
namespace {

/// Runs a process whose check passes, and stops it before it can act on the result. While it is
/// stopped, the check's result changes.
class CheckedIoTest : public testing::Test {
 protected:
  struct SharedFlags {
    std::atomic<bool> checked = false;
    std::atomic<bool> expired = false;
  };

  CheckedIoTest() {
    flags = new (mmap(nullptr, sizeof(SharedFlags), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0)) SharedFlags;
  }
  ~CheckedIoTest() override { munmap(flags, sizeof(SharedFlags)); }

  static bool allowed() {
    if (flags->expired) return false;
    flags->checked = true;
    while (!flags->expired) {
    }
    return true;
  }

  static std::string runAcrossAStop(test::ForkedProcess<int>::Command command) {
    test::ForkedProcess<int> child;
    child.begin(command);
    EXPECT_TRUE(test::eventually([] { return flags->checked.load(); }));
    child.freeze();
    flags->expired = true;
    child.thaw();
    return child.awaitResult();
  }

  static inline SharedFlags* flags = nullptr;
};

/// Receives into a buffer of four dots from a socket that holds `sent`, and returns the buffer.
std::string receiveInto(std::string_view sent, const std::function<bool()>& allowed) {
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  const FileDescriptor reader(ends[0]);
  const FileDescriptor writer(ends[1]);
  send(writer.fd(), sent.data(), sent.size(), 0);
  std::string text = "....";
  iovec part{text.data(), text.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  const std::optional<ssize_t> result = receiveIf(reader.fd(), &message, allowed);
  if (!result) return text + " refused";
  return text + (*result < 0 && errno == EAGAIN ? " would block" : "");
}

/// Copies into a buffer of four dots, and returns the buffer.
std::string copyInto(const std::function<bool()>& allowed) {
  std::string text = "....";
  auto* to = reinterpret_cast<std::byte*>(text.data());
  const auto* from = reinterpret_cast<const std::byte*>("data");
  const std::array copies = {MemoryCopy{to, from, 1}, MemoryCopy{to + 1, from + 1, 3}};
  const bool copied = copyIf(copies, allowed);
  return copied ? text : text + " refused";
}

TEST_F(CheckedIoTest, WritesOnlyIfAllowed) {
  EXPECT_EQ(copyInto([] { return true; }), "data");
  EXPECT_EQ(copyInto([] { return false; }), ".... refused");
  EXPECT_EQ(receiveInto("data", [] { return true; }), "data");
  EXPECT_EQ(receiveInto("", [] { return true; }), ".... would block");
  EXPECT_EQ(receiveInto("data", [] { return false; }), ".... refused");
}

TEST_F(CheckedIoTest, CopyChecksAgainAfterAStop) {
  if (!copyDetectsPreemption()) GTEST_SKIP() << "needs restartable sequences";
  EXPECT_EQ(runAcrossAStop([](int&, const std::string&) { return copyInto(allowed); }),
            ".... refused");
}

TEST_F(CheckedIoTest, ReceiveChecksAgainAfterAStop) {
  if (!receiveDetectsPreemption())
    GTEST_SKIP() << "needs restartable sequences, and libc's recvmsg";
  EXPECT_EQ(runAcrossAStop([](int&, const std::string&) { return receiveInto("data", allowed); }),
            ".... refused");
}

}  // namespace
}  // namespace moonquake::os
