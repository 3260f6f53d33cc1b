// Tests of one end of a ring. The test plays the other end, through its own mapping.
#include "engine/transports/intranode/shm/ring_stream.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <future>
#include <string>

#include "engine/platform/os/shared_file.h"
#include "engine/platform/os/unix_socket.h"
#include "engine/transports/intranode/shm/ring_layout.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

using shm::kRingBytes;

class RingStreamTest : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
    socket = os::Socket([&] { return ends[1]; });
    ASSERT_OK(shm::offerRing(*env, *executor, os::Socket([&] { return ends[0]; }), stream));
    stream->setHandler([this] { ++wakeups; });
    ASSERT_OK(os::receiveDescriptor(socket.fd(), file));
    ASSERT_OK(os::MemoryMapping::mapReceived(file, sizeof(shm::RingFile), true, mapping));
    executor->start();
  }
  void TearDown() override { executor->stop(); }

  IoResult onExecutor(const std::function<IoResult()>& call) {
    std::packaged_task<IoResult()> task(call);
    std::future<IoResult> result = task.get_future();
    executor->post([&task] { std::exchange(task, {})(); });
    return result.get();
  }
  IoResult write(const std::string& bytes) {
    return onExecutor([&] { return stream->write(std::array{std::as_bytes(std::span(bytes))}); });
  }
  IoResult read(bool allowed = true) {
    return onExecutor([&] {
      return stream->readIf(std::array{std::as_writable_bytes(std::span(received))},
                            [allowed] { return allowed; });
    });
  }

  shm::RingControl& outgoing() const { return mapping.as<shm::RingFile>().control[0]; }
  shm::RingControl& incoming() const { return mapping.as<shm::RingFile>().control[1]; }
  char* bytesOf(std::size_t direction) const {
    return reinterpret_cast<char*>(mapping.as<shm::RingFile>().bytes.at(direction).data());
  }
  void send(const std::string& bytes) const {
    for (const char byte : bytes) {
      bytesOf(1)[incoming().written % kRingBytes] = byte;
      ++incoming().written;
    }
  }
  std::size_t residentBytes() const {
    struct stat info{};
    fstat(file.fd(), &info);
    return info.st_blocks * 512;
  }

  const std::shared_ptr<Env> env = Env::system();
  const std::unique_ptr<Executor> executor = env->makeExecutor("ring");
  std::unique_ptr<Stream> stream;
  std::atomic<int> wakeups = 0;
  std::string received = std::string(8, '-');
  os::Socket socket;
  FileDescriptor file;
  os::MemoryMapping mapping;
};

TEST_F(RingStreamTest, AFullRingBlocksAndItsWriterIsWokenToWrapAround) {
  ASSERT_EQ(write(std::string(kRingBytes - 2, 'a')).bytes, kRingBytes - 2);
  ASSERT_EQ(write("bcde").bytes, 2);
  EXPECT_EQ(write("de").bytes, 0);
  ASSERT_TRUE(eventually([this] { return outgoing().writer_sleeps != 0; }));
  EXPECT_EQ(wakeups, 0);

  outgoing().consumed = 3;
  os::sendWakeup(socket);
  ASSERT_TRUE(eventually([this] { return wakeups > 0; }));
  EXPECT_EQ(write("defg").bytes, 3);
  EXPECT_EQ(std::string(bytesOf(0), 4), "defa");
  EXPECT_EQ(std::string(bytesOf(0) + kRingBytes - 3, 3), "abc");
}

TEST_F(RingStreamTest, OnlyASleepingPeerIsWoken) {
  const auto woken = [this] {
    char byte = 0;
    return recv(socket.fd(), &byte, 1, 0) > 0;
  };
  write("a");
  EXPECT_FALSE(woken());
  outgoing().reader_sleeps = 1;
  write("b");
  write("c");
  EXPECT_TRUE(woken());
  EXPECT_FALSE(woken());
}

TEST_F(RingStreamTest, AReadThatIsNotAllowedTakesNothing) {
  send("abc");
  EXPECT_EQ(read(false).bytes, 0);
  EXPECT_EQ(received, "--------");
  EXPECT_EQ(read().bytes, 3);
  EXPECT_EQ(received, "abc-----");
}

TEST_F(RingStreamTest, APeersLastBytesAreReadBeforeItsEnd) {
  send("abc");
  socket = {};
  ASSERT_TRUE(eventually([this] { return wakeups > 0; }));
  EXPECT_EQ(write("x").error, EPIPE);
  EXPECT_EQ(read().bytes, 3);
  EXPECT_EQ(read().error, EPIPE);
}

TEST_F(RingStreamTest, AnIdleRingGivesItsPagesBackButKeepsUnreadBytes) {
  ASSERT_EQ(write(std::string(kRingBytes, 'a')).bytes, kRingBytes);
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  ASSERT_EQ(bytesOf(0)[kRingBytes - 1], 'a');
  outgoing().consumed = kRingBytes;
  EXPECT_TRUE(eventually([this] { return residentBytes() < kRingBytes / 8; }));
  EXPECT_EQ(write("b").bytes, 1);
  EXPECT_EQ(bytesOf(0)[0], 'b');
}

/// The parameter is the peer's position, as an offset from the furthest one that is possible.
class ImpossiblePositionTest : public RingStreamTest,
                               public testing::WithParamInterface<std::uint64_t> {};

INSTANTIATE_TEST_SUITE_P(Of, ImpossiblePositionTest,
                         testing::Values(1, std::uint64_t{1} << 63, -(kRingBytes + 1)));

TEST_P(ImpossiblePositionTest, OfTheWriterEndsTheStream) {
  incoming().written = kRingBytes + GetParam();
  EXPECT_EQ(read().error, EPROTO);
  incoming().written = 1;
  EXPECT_EQ(read().error, EPROTO);
  EXPECT_EQ(received, "--------");
}

TEST_P(ImpossiblePositionTest, OfTheReaderEndsTheStream) {
  ASSERT_EQ(write(std::string(kRingBytes, 'a')).bytes, kRingBytes);
  outgoing().consumed = kRingBytes + GetParam();
  EXPECT_EQ(write("b").error, EPROTO);
  EXPECT_EQ(bytesOf(0)[0], 'a');
}

TEST_F(RingStreamTest, ItsOwnPositionsInSharedMemoryAreNeverReadBack) {
  outgoing().written = incoming().consumed = 5 * kRingBytes + 7;
  EXPECT_EQ(write("a").bytes, 1);
  EXPECT_EQ(outgoing().written, 1);
  send("abc");
  EXPECT_EQ(read().bytes, 3);
  EXPECT_EQ(received, "abc-----");
}

}  // namespace
}  // namespace moonquake::test
