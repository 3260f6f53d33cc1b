// What only the real Env and Verbs do. What every Env does is in harness/sim/env_contract_test.cpp.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <moonquake/verbs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "engine/platform/os/socket.h"
#include "engine/testing/env_test_driver.h"

namespace moonquake::os {
namespace {

using namespace std::chrono_literals;
using test::Bench;
using test::Talker;

constexpr int kDescriptorsToScan = 256;

std::vector<int> openDescriptors() {
  std::vector<int> open;
  for (int fd = 0; fd < kDescriptorsToScan; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) open.push_back(fd);
  }
  return open;
}

int option(int fd, int level, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(fd, level, name, &value, &size);
  return value;
}

TEST(SystemEnv, ManyThreadsPostAndEachKeepsItsOrder) {
  std::array<int, 4> next{};
  const auto executor = Env::system()->makeExecutor("posts");
  executor->start();
  std::vector<std::thread> threads;
  threads.reserve(next.size());
  for (int& mine : next) {
    threads.emplace_back([&] {
      for (int i = 0; i < 5000; ++i) executor->post([&mine, i] { mine += mine == i ? 1 : 0; });
    });
  }
  for (std::thread& thread : threads) thread.join();
  executor->stop();
  EXPECT_EQ(next, (std::array{5000, 5000, 5000, 5000}));
}

TEST(SystemEnv, NamesItsThreads) {
  std::array<char, 16> name{};
  const auto executor = Env::system()->makeExecutor("a-name-that-is-too-long");
  executor->post([&] { pthread_getname_np(pthread_self(), name.data(), name.size()); });
  executor->start();
  executor->stop();
  EXPECT_STREQ(name.data(), "a-name-that-is-");
}

TEST(SystemEnv, LogsALineAsItIs) {
  testing::internal::CaptureStderr();
  Env::system()->log(LogLevel::kDebug, "100% {} of it");
  const std::string text = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(text.ends_with("[moonquake] [debug] 100% {} of it\n")) << text;
}

TEST(SystemEnv, TunesBothEndsClosesAllOnExecAndLeavesNoDescriptor) {
  const std::vector<int> before = openDescriptors();
  {
    Bench bench(Env::system());
    bench.pair(bench, bench.listen());
    int sockets = 0;
    for (const int fd : openDescriptors()) {
      if (std::count(before.begin(), before.end(), fd) != 0) continue;
      EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
      if (option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) continue;
      ++sockets;
      EXPECT_EQ(option(fd, IPPROTO_TCP, TCP_NODELAY), 1);
      EXPECT_EQ(option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
      EXPECT_EQ(option(fd, IPPROTO_TCP, TCP_KEEPIDLE), 15);
      EXPECT_EQ(option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 40'000);
    }
    EXPECT_EQ(sockets, 3);
  }
  EXPECT_EQ(openDescriptors(), before);
}

TEST(SystemEnv, ListensAndConnectsByName) {
  Bench bench(Env::system());
  const Address address = bench.listen({"localhost", 0});
  bench.connect(address, "hello");
  EXPECT_TRUE(
      bench.until([&] { return !bench.accepted.empty() && bench.accepted[0].heard == "hello"; }));

  bench.run([&] {
    bench.executor->connect(address, Purpose::kData);  // Destroyed in the middle of its look-up.
    bench.listeners.clear();
  });
  Talker& refused = bench.connect(address);
  EXPECT_TRUE(bench.until([&] { return refused.error == ECONNREFUSED; }));
}

TEST(SystemEnv, SpeaksIpv6) {
  const SocketAddress loopback = parseAddress({"::1", 0}).at(0);
  const Socket probe = Socket::open(loopback);
  if (!probe || bind(probe.fd(), loopback.get(), loopback.size()) != 0) {
    GTEST_SKIP() << "this machine's loopback has no IPv6 address";
  }
  Bench bench(Env::system());
  bench.connect(bench.listen({"::1", 0}), "hello");
  EXPECT_TRUE(
      bench.until([&] { return !bench.accepted.empty() && bench.accepted[0].heard == "hello"; }));
}

// The resolver rejects this name by itself, without asking a server.
TEST(SystemEnv, ReportsANameThatDoesNotResolve) {
  const Address nowhere{"not a name..", 1};
  Bench bench(Env::system());
  Talker& caller = bench.connect(nowhere);
  EXPECT_TRUE(bench.until([&] { return caller.error == ENXIO; }));
  bench.run([&] {
    std::unique_ptr<Listener> listener;
    EXPECT_EQ(bench.executor->listen(nowhere, Purpose::kData, nullptr, listener).message(),
              "cannot listen at not a name..:1: no host has that name");
  });
}

// The peer's end then resets, after which a write raises SIGPIPE unless it is asked not to.
TEST(SystemEnv, WritingToAClosedPeerRaisesNoSignal) {
  Bench bench(Env::system());
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] { ends.first.reading = false, ends.second.stream.reset(); });
  EXPECT_TRUE(bench.until([&] {
    ends.first.say("x");
    return ends.first.error == EPIPE;
  }));
}

TEST(SystemEnv, AcceptWaitsOutALackOfDescriptorsWithoutSpinning) {
#if defined(__has_feature)
#if __has_feature(undefined_behavior_sanitizer)
  GTEST_SKIP() << "UBSan opens a pipe to check a virtual call, and reports a bad vptr if it cannot";
#endif
#endif
  Bench bench(Env::system());
  const SocketAddress address = parseAddress(bench.listen()).at(0);
  const Socket caller = Socket::open(address);
  const auto loop_cpu_time = [&] {
    timespec used{};
    bench.run([&] { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used); });
    return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
  };

  testing::internal::CaptureStderr();
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{.rlim_cur = 0, .rlim_max = limit.rlim_max};
  const Duration before = loop_cpu_time();
  setrlimit(RLIMIT_NOFILE, &none);
  EXPECT_TRUE(connect(caller.fd(), address.get(), address.size()) == 0 || errno == EINPROGRESS);
  std::this_thread::sleep_for(300ms);
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_LT(loop_cpu_time() - before, 100ms);

  EXPECT_TRUE(bench.until([&] { return bench.accepted.size() == 1; }));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("Too many open files"), std::string::npos) << log;
  EXPECT_EQ(std::count(log.begin(), log.end(), '\n'), 1) << log;
}

TEST(SystemEnv, WatchSeesEarlyAndLaterDataAndRestsAfterAHangUp) {
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(pipe2(pipe_ends.data(), O_NONBLOCK), 0);
  const Descriptor reader(pipe_ends[0]);
  Descriptor writer(pipe_ends[1]);
  Bench bench(Env::system());
  int bytes = 0;
  int ends_seen = 0;
  std::unique_ptr<Watch> watch;
  const auto drain = [&] {
    char byte = 0;
    ssize_t result = 0;
    while ((result = read(reader.fd(), &byte, 1)) == 1) ++bytes;
    if (result == 0) ++ends_seen;
  };

  ASSERT_EQ(write(writer.fd(), "ab", 2), 2);
  bench.run([&] { watch = bench.executor->watchReadable(reader.fd(), drain); });
  EXPECT_TRUE(bench.until([&] { return bytes == 2; }));
  EXPECT_EQ(write(writer.fd(), "c", 1), 1);
  EXPECT_TRUE(bench.until([&] { return bytes == 3; }));
  writer = Descriptor();
  EXPECT_TRUE(bench.until([&] { return ends_seen > 0; }));
  for (int i = 0; i < 20; ++i) bench.run([] {});
  bench.run([&] { watch.reset(); });
  EXPECT_LE(ends_seen, 2);
  EXPECT_GE(fcntl(reader.fd(), F_GETFD), 0) << "the caller keeps its descriptor";
}

TEST(SystemVerbs, UnknownDeviceIsEnodev) {
  EXPECT_EQ(Verbs::system()->openDevice("no-such-device"), nullptr);
  EXPECT_EQ(errno, ENODEV);
}

// Work that is posted to a QP in the error state completes at once, with no peer.
TEST(SystemVerbs, WakesForCompletionsNeverBlocksAndReturnsErrnos) {
  const auto verbs = Verbs::system();
  if (verbs->deviceNames().empty()) GTEST_SKIP() << "no RDMA device; try ci/softroce";
  const std::vector<int> before = openDescriptors();
  ibv_context* context = verbs->openDevice(verbs->deviceNames()[0]);
  ASSERT_NE(context, nullptr);
  ibv_async_event event{};
  EXPECT_EQ(verbs->getAsyncEvent(context, &event), EAGAIN);
  ibv_port_attr port{};
  EXPECT_EQ(verbs->queryPort(context, 200, &port), EINVAL);
  EXPECT_EQ(verbs->createCq(context, INT32_MAX), nullptr);
  EXPECT_EQ(errno, EINVAL);

  ibv_pd* pd = verbs->allocPd(context);
  ibv_cq* cq = verbs->createCq(context, 16);
  ibv_qp_init_attr init{.send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC};
  ibv_qp* qp = verbs->createQp(pd, &init);
  ASSERT_NE(qp, nullptr);
  EXPECT_EQ(verbs->destroyCq(cq), EBUSY);
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .port_num = 1};
  EXPECT_EQ(verbs->modifyQp(qp, &attr, IBV_QP_STATE), EINVAL);
  const int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  ASSERT_EQ(verbs->modifyQp(qp, &attr, to_init), 0);
  attr.qp_state = IBV_QPS_ERR;
  ASSERT_EQ(verbs->modifyQp(qp, &attr, IBV_QP_STATE), 0);
  {
    Bench bench(Env::system());
    int completions = 0;
    std::unique_ptr<Watch> watch;
    bench.run([&] {
      watch = verbs->watchCq(cq, *bench.executor, [&] {
        ibv_wc completion{};
        completions += verbs->pollCq(cq, 1, &completion);
      });
    });
    for (int round = 1; round <= 3; ++round) {
      ibv_send_wr work{.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
      ibv_send_wr* refused = nullptr;
      EXPECT_EQ(verbs->reqNotifyCq(cq), 0);
      EXPECT_EQ(verbs->postSend(qp, &work, &refused), 0);
      EXPECT_TRUE(bench.until([&] { return completions == round; }));
    }
    bench.run([&] { watch.reset(); });
  }
  EXPECT_EQ(verbs->destroyQp(qp), 0);
  EXPECT_EQ(verbs->destroyCq(cq), 0);
  EXPECT_EQ(verbs->deallocPd(pd), 0);
  EXPECT_EQ(verbs->closeDevice(context), 0);
  EXPECT_EQ(openDescriptors(), before);
}

}  // namespace
}  // namespace moonquake::os
