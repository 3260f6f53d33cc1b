// Tests a Server against a Client, in one process. live_tests and ci/tests/exec_test cover the
// fault queries and commands.
#include "faultproxy/rpc/server.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "engine/util/file_descriptor.h"
#include "faultproxy/rpc/client.h"

namespace moonquake::rpc {
namespace {

struct Doubler {
  int twice(int number) {
    ++calls;
    return 2 * number;
  }

  struct Methods : MethodTable<&Doubler::twice> {};

  int calls = 0;
};

struct SocketPair {
  SocketPair() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    process = FileDescriptor(ends[0]);
    harness = FileDescriptor(ends[1]);
  }

  FileDescriptor process;
  FileDescriptor harness;
};

class RpcServerTest : public testing::Test {
 protected:
  std::future<std::optional<int>> startQuery(int number) {
    return std::async(std::launch::async,
                      [this, number] { return server.query<&Doubler::twice>(number); });
  }

  SocketPair main;
  SocketPair replies;
  Server server{main.process.fd(), replies.process.fd()};
  Socket input{main.harness.fd()};
  Doubler doubler;
  Client client{
      [this](const Frame& upcall) { return dispatchCall<Doubler::Methods>(upcall, doubler); },
      [this](const Frame& frame) { Socket(replies.harness.fd()).send(frame); }};
};

TEST_F(RpcServerTest, EachThreadGetsItsOwnReplyInAnyOrder) {
  constexpr int kThreads = 8;
  std::vector<std::future<std::optional<int>>> results;
  std::vector<Frame> queries;
  for (int number = 0; number < kThreads; ++number) {
    results.push_back(startQuery(number));
    queries.push_back(input.waitForFrame().value());
  }
  for (int number = kThreads - 1; number >= 0; --number) {
    client.handle(queries[number]);
    EXPECT_EQ(results[number].get(), 2 * number);
  }
}

TEST_F(RpcServerTest, APausedThreadBlocksNoOthersQuery) {
  auto paused =
      std::async(std::launch::async, [this] { server.notifyAndPause<&Doubler::twice>(0); });
  client.handle(input.waitForFrame().value());
  auto result = startQuery(4);
  client.handle(input.waitForFrame().value());
  EXPECT_EQ(result.get(), 8);
  EXPECT_EQ(paused.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  client.resumePausedThreads();
  paused.get();
  EXPECT_EQ(doubler.calls, 2);
}

TEST_F(RpcServerTest, UpcallsFailQuietlyOnceTheHarnessHasGone) {
  std::array results{startQuery(1), startQuery(2)};
  ASSERT_TRUE(input.waitForFrame() && input.waitForFrame());
  replies.harness = {};
  for (auto& result : results) EXPECT_EQ(result.get(), std::nullopt);

  main.harness = {};
  Server unaware(main.process.fd(), replies.process.fd());
  errno = EDOM;
  EXPECT_FALSE(unaware.notify<&Doubler::twice>(3));
  EXPECT_EQ(errno, EDOM);
}

TEST_F(RpcServerTest, AFileThatTookTheSocketsNumberIsLeftAlone) {
  const FileDescriptor file(memfd_create("file", 0));
  ASSERT_EQ(write(file.fd(), "text", 4), 4);
  ASSERT_EQ(lseek(file.fd(), 0, SEEK_SET), 0);
  ASSERT_GE(dup2(file.fd(), main.process.fd()), 0);
  EXPECT_FALSE(server.notify<&Doubler::twice>(1));
  EXPECT_FALSE(server.serveCall<Doubler::Methods>(doubler));
  EXPECT_EQ(lseek(file.fd(), 0, SEEK_CUR), 0);
}

TEST(RpcSocket, StrayBytesEndTheInput) {
  for (const std::string& bytes : {std::string("a line of text\n"), std::string(16, '\0')}) {
    SocketPair pair;
    ASSERT_GT(write(pair.process.fd(), bytes.data(), bytes.size()), 0);
    pair.process = {};
    Socket input(pair.harness.fd());
    EXPECT_FALSE(input.waitForFrame());
    EXPECT_TRUE(input.corrupt());
  }
}

}  // namespace
}  // namespace moonquake::rpc
