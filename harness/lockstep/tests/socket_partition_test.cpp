// Compares a session's hosts and router with the kernel's namespaces and qdiscs. The Linux side has
// only loose bounds on time, since the machine may be busy.
#include <ifaddrs.h>

#include <array>
#include <chrono>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

#include "engine/platform/os/unix_socket.h"
#include "harness/lockstep/tests/sockets.h"
#include "harness/netns/namespace_network.h"

namespace moonquake::lockstep {
namespace {

using namespace std::chrono_literals;
using netns::NamespaceNetwork;

class TwoHosts : public BothKernels {
 protected:
  static constexpr std::uint16_t kControlPort = 7000;

  void SetUp() override {
    BothKernels::SetUp();
    if (IsSkipped()) return;
    if (const std::string why = netns::whyUnavailable(RuleEffect::kPartition); !why.empty())
      GTEST_SKIP() << why;
    network_.emplace(2, kControlPort);
  }

  void TearDown() override {
    network_.reset();
    BothKernels::TearDown();
  }

  template <typename Body>
  void runOn(netns::NodeId node, Body body) {
    const pid_t child = startChild([&] {
      network_->enter(node);
      body();
    });
    EXPECT_EQ(waitStatusOf(child), 0);
  }

  FileDescriptor socketOn(netns::NodeId node, int type = SOCK_STREAM) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    const FileDescriptor in(ends[0]);
    const FileDescriptor out(ends[1]);
    runOn(node, [&] { EXPECT_TRUE(os::sendDescriptor(out.fd(), ipSocket(type).fd()).ok()); });
    FileDescriptor received;
    EXPECT_TRUE(os::receiveDescriptor(in.fd(), received).ok());
    return received;
  }

  FileDescriptor listenerOn(netns::NodeId node, std::uint16_t port = 0) {
    FileDescriptor listener = socketOn(node);
    EXPECT_EQ(bindTo(listener, ipAddress(NamespaceNetwork::address(node), port)), 0);
    EXPECT_EQ(listen(listener.fd(), 8), 0);
    return listener;
  }

  /// The client is on node 0.
  TcpConnection connection() {
    return TcpConnection(socketOn(0), socketOn(1), NamespaceNetwork::address(1));
  }

  /// `direction` is as node 0 sees it.
  void partition(RuleDirection direction = RuleDirection::kBoth, TrafficKinds only = {}) {
    rule_ = network_->add({.nodes = {{0}}, .direction = direction, .only = only});
    partition_start_ = std::chrono::steady_clock::now();
  }

  /// Returns how many packets were dropped.
  std::uint64_t heal() {
    network_->remove(rule_);
    return network_->hits(rule_);
  }

  /// On Linux it may be any time later.
  void expectTimeSincePartition(std::chrono::milliseconds time) const {
    const auto elapsed = std::chrono::steady_clock::now() - partition_start_;
    EXPECT_GE(elapsed, time * 9 / 10);
    if (GetParam()) {
      EXPECT_LE(elapsed, time + 5ms);
    }
  }

  static void keepAlive(const FileDescriptor& fd) {
    setSocketOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    for (const int name : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT})
      setSocketOption(fd, IPPROTO_TCP, name, 1);
  }

 private:
  std::optional<NamespaceNetwork> network_;
  RuleId rule_ = 0;
  std::chrono::steady_clock::time_point partition_start_;
};

INSTANTIATE_TEST_SUITE_P(, TwoHosts, testing::Bool(),
                         [](const auto& kernel) { return kernel.param ? "Lockstep" : "Linux"; });

/// These would take minutes on Linux. Their times are those that tcp(7) and the kernel's
/// ip-sysctl.rst give for the default sysctls.
class TwoVirtualHosts : public TwoHosts {};
INSTANTIATE_TEST_SUITE_P(, TwoVirtualHosts, testing::Values(true),
                         [](const auto& /*kernel*/) { return "Lockstep"; });

TEST_P(TwoHosts, EachHasItsOwnInterfacesAndRoutes) {
  runOn(1, [] {
    ifaddrs* list = nullptr;
    ASSERT_EQ(getifaddrs(&list), 0);
    std::set<std::string> found;
    const auto text = [](const sockaddr* address) -> std::string {
      return inet_ntoa(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
    };
    for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
      found.insert(each->ifa_name + (" " + text(each->ifa_addr)) + " " + text(each->ifa_netmask));
    }
    freeifaddrs(list);
    EXPECT_THAT(found,
                testing::ElementsAre("eth0 198.18.0.6 255.255.255.252", "lo 127.0.0.1 255.0.0.0"));
    std::ostringstream routes;
    routes << std::ifstream("/proc/net/route").rdbuf();
    EXPECT_THAT(routes.str(), testing::HasSubstr("eth0\t00000000\t050012C6\t0003\t"));
    EXPECT_THAT(routes.str(),
                testing::HasSubstr("eth0\t040012C6\t00000000\t0001\t0\t0\t0\tFCFFFFFF"));
  });
}

TEST_P(TwoHosts, EachHasItsOwnPortsAndLoopback) {
  const std::array listeners{socketOn(0), socketOn(1)};
  for (const FileDescriptor& each : listeners)
    EXPECT_EQ(bindTo(each, ipAddress("0.0.0.0", 9000)), 0);
  ASSERT_EQ(listen(listeners[1].fd(), 8), 0);
  EXPECT_EQ(connectTo(socketOn(0), ipAddress("127.0.0.1", 9000)), -ECONNREFUSED);
  const FileDescriptor client = socketOn(0);
  EXPECT_EQ(connectTo(client, ipAddress(NamespaceNetwork::address(1), 9000)), 0);
  EXPECT_EQ(inet_ntoa(ownAddress(client).sin_addr), NamespaceNetwork::address(0));
  EXPECT_EQ(bindTo(socketOn(0), ipAddress(NamespaceNetwork::address(1))), -EADDRNOTAVAIL);
  EXPECT_EQ(connectTo(socketOn(0), ipAddress(NamespaceNetwork::address(9), 9000)), -ENETUNREACH);
}

TEST_P(TwoHosts, AConnectionHoldsMoreOnceItHasCarriedTraffic) {
  const TcpConnection tcp = connection();
  const std::size_t at_first = fillBuffers(tcp.client);
  EXPECT_LT(at_first, 1 << 20);
  const std::string more(4 << 20, 'x');
  std::thread sender([&] { sendText(tcp.client, more); });
  std::string bytes(at_first + more.size(), '\0');
  EXPECT_EQ(recv(tcp.server.fd(), bytes.data(), bytes.size(), MSG_WAITALL), std::ssize(bytes));
  sender.join();
  EXPECT_GT(fillBuffers(tcp.client), at_first * 5 / 4);
}

TEST_P(TwoHosts, AConnectResumesWithItsNextSyn) {
  const FileDescriptor listener = listenerOn(1);
  const FileDescriptor client = socketOn(0, SOCK_STREAM | SOCK_NONBLOCK);
  partition();
  EXPECT_EQ(connectTo(client, ownAddress(listener)), -EINPROGRESS);
  EXPECT_EQ(awaitEvents(listener, POLLIN, 50), 0);
  EXPECT_GE(heal(), 1);
  EXPECT_EQ(awaitEvents(client, POLLOUT), POLLOUT);
  expectTimeSincePartition(1s);
}

TEST_P(TwoHosts, APartitionOfControlTrafficSparesOtherPorts) {
  const FileDescriptor control = listenerOn(1, kControlPort);
  partition(RuleDirection::kBoth, TrafficKind::kControl);
  const FileDescriptor client = socketOn(0);
  setSocketOption(client, IPPROTO_TCP, TCP_USER_TIMEOUT, 100);
  EXPECT_EQ(connectTo(client, ownAddress(control)), -ETIMEDOUT);
  expectTimeSincePartition(1s);
  const TcpConnection data = connection();
  sendText(data.client, "data");
  EXPECT_EQ(receiveText(data.server), "data");
}

TEST_P(TwoHosts, BytesAndTheirFinOutliveTheSocketAndArriveWithARetransmission) {
  TcpConnection tcp = connection();
  partition();
  EXPECT_EQ(sendText(tcp.client, "held"), 4);
  tcp.client = FileDescriptor();
  EXPECT_EQ(awaitEvents(tcp.server, POLLIN, 50), 0);
  heal();
  EXPECT_EQ(receiveText(tcp.server), "held");
  EXPECT_EQ(receiveText(tcp.server), "");
  expectTimeSincePartition(200ms);
}

TEST_P(TwoHosts, AWriterBlocksOnceItsOwnBufferIsFull) {
  const TcpConnection tcp = connection();
  setSocketOption(tcp.client, SOL_SOCKET, SO_SNDBUF, 32 << 10);
  partition();
  const std::size_t sent = fillBuffers(tcp.client);
  EXPECT_LE(sent, 160 << 10);
  EXPECT_EQ(awaitEvents(tcp.client, POLLOUT, 20), 0);
  heal();
  std::string bytes(sent, '\0');
  EXPECT_EQ(recv(tcp.server.fd(), bytes.data(), sent, MSG_WAITALL), std::ssize(bytes));
  EXPECT_EQ(awaitEvents(tcp.client, POLLOUT), POLLOUT);
}

TEST_P(TwoHosts, ASenderThatTimedOutResetsItsPeerLater) {
  const TcpConnection tcp = connection();
  setSocketOption(tcp.client, IPPROTO_TCP, TCP_USER_TIMEOUT, 300);
  partition();
  sendText(tcp.client, "lost");
  EXPECT_EQ(receiveText(tcp.client), "ETIMEDOUT");
  expectTimeSincePartition(500ms);
  EXPECT_EQ(sendText(tcp.client, "more"), -EPIPE);
  heal();
  EXPECT_EQ(awaitEvents(tcp.server, POLLIN, 20), 0);
  EXPECT_EQ(sendText(tcp.server, "hello"), 5);
  EXPECT_EQ(receiveText(tcp.server), "ECONNRESET");
}

TEST_P(TwoHosts, BytesArriveButTimeOutIfOnlyTheirAcknowledgementsAreLost) {
  const TcpConnection tcp = connection();
  setSocketOption(tcp.client, IPPROTO_TCP, TCP_USER_TIMEOUT, 100);
  partition(RuleDirection::kReceived);
  sendText(tcp.client, "once");
  EXPECT_EQ(receiveText(tcp.server), "once");
  EXPECT_EQ(receiveText(tcp.client), "ETIMEDOUT");
  EXPECT_EQ(receiveText(tcp.server, MSG_DONTWAIT), "EAGAIN");
}

TEST_P(TwoHosts, OnlyKeepaliveEndsAnIdleConnection) {
  const TcpConnection tcp = connection();
  keepAlive(tcp.client);
  partition();
  EXPECT_EQ(receiveText(tcp.client), "ETIMEDOUT");
  expectTimeSincePartition(2s);
  EXPECT_EQ(awaitEvents(tcp.server, POLLIN, 0), 0);
}

TEST_P(TwoHosts, KeepaliveFindsAPeerWhoseResetWasLost) {
  TcpConnection tcp = connection();
  keepAlive(tcp.client);
  setSocketOption(tcp.client, IPPROTO_TCP, TCP_KEEPCNT, 9);
  partition();
  setSocketOption(tcp.server, SOL_SOCKET, SO_LINGER, linger{1, 0});
  tcp.server = FileDescriptor();
  EXPECT_EQ(awaitEvents(tcp.client, POLLIN, 20), 0);
  heal();
  EXPECT_EQ(receiveText(tcp.client), "ECONNRESET");
  expectTimeSincePartition(1s);
}

TEST_P(TwoHosts, DatagramsAreDroppedForGood) {
  const FileDescriptor receiver = socketOn(1, SOCK_DGRAM);
  const FileDescriptor sender = socketOn(0, SOCK_DGRAM);
  ASSERT_EQ(bindTo(receiver, ipAddress(NamespaceNetwork::address(1))), 0);
  ASSERT_EQ(connectTo(sender, ownAddress(receiver)), 0);
  partition();
  EXPECT_EQ(sendText(sender, "lost"), 4);
  EXPECT_EQ(awaitEvents(receiver, POLLIN, 50), 0);
  EXPECT_EQ(heal(), 1);
  sendText(sender, "next");
  EXPECT_EQ(receiveText(receiver), "next");
}

TEST_P(TwoVirtualHosts, AConnectGivesUpAfterSixMoreSyns) {
  const FileDescriptor listener = listenerOn(1);
  const FileDescriptor client = socketOn(0);
  partition();
  EXPECT_EQ(connectTo(client, ownAddress(listener)), -ETIMEDOUT);
  expectTimeSincePartition(127s);
  EXPECT_EQ(heal(), 7);
}

TEST_P(TwoVirtualHosts, AWriterGivesUpAfterFifteenRetransmissions) {
  const TcpConnection tcp = connection();
  partition();
  sendText(tcp.client, "lost");
  EXPECT_EQ(receiveText(tcp.client), "ETIMEDOUT");
  expectTimeSincePartition(924'600ms);
}

TEST_P(TwoVirtualHosts, AStreamResumesOnlyWhenItsBackoffEnds) {
  const TcpConnection tcp = connection();
  partition();
  sendText(tcp.client, "a");
  sleep(7);
  heal();
  sendText(tcp.client, "b");
  EXPECT_EQ(receiveText(tcp.server), "ab");
  expectTimeSincePartition(12'600ms);
}

}  // namespace
}  // namespace moonquake::lockstep
