#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <array>
#include <thread>

#include "harness/lockstep/tests/sockets.h"

namespace moonquake::lockstep {
namespace {

FileDescriptor loopbackListener(int backlog) {
  FileDescriptor listener = ipSocket();
  EXPECT_EQ(bindTo(listener, ipAddress("127.0.0.1")), 0);
  EXPECT_EQ(listen(listener.fd(), backlog), 0);
  return listener;
}

MOONQUAKE_ON_BOTH_KERNELS(TcpSockets);

TEST_P(TcpSockets, CarryMoreThanTheirBuffersHoldInOrder) {
  TcpConnection tcp;
  std::string sent(9 << 20, '\0');
  for (std::size_t i = 0; i < sent.size(); i += 509) sent[i] = static_cast<char>(i / 509);
  std::thread sender([&] { EXPECT_EQ(sendText(tcp.client, sent), std::ssize(sent)); });
  std::string received(sent.size(), '\0');
  EXPECT_EQ(recv(tcp.server.fd(), received.data(), received.size(), MSG_WAITALL), std::ssize(sent));
  sender.join();
  EXPECT_TRUE(received == sent);
}

TEST_P(TcpSockets, AHalfCloseEndsOneDirection) {
  const TcpConnection tcp;
  EXPECT_EQ(sendText(tcp.client, "last"), 4);
  EXPECT_EQ(shutdown(tcp.client.fd(), SHUT_WR), 0);
  EXPECT_EQ(awaitEvents(tcp.server, POLLRDHUP), POLLRDHUP);
  EXPECT_EQ(receiveText(tcp.server, MSG_PEEK), "last");
  EXPECT_EQ(receiveText(tcp.server), "last");
  EXPECT_EQ(receiveText(tcp.server), "");
  EXPECT_EQ(sendText(tcp.client, "more"), -EPIPE);
  EXPECT_EQ(sendText(tcp.server, "reply"), 5);
  EXPECT_EQ(receiveText(tcp.client), "reply");
}

TEST_P(TcpSockets, OnlyTheSecondWriteToAClosedPeerFails) {
  TcpConnection tcp;
  tcp.server = FileDescriptor();
  EXPECT_EQ(receiveText(tcp.client), "");
  EXPECT_EQ(sendText(tcp.client, "one"), 3);
  EXPECT_EQ(awaitEvents(tcp.client, 0), POLLERR | POLLHUP);
  EXPECT_EQ(sendText(tcp.client, "two"), -EPIPE);
}

TEST_P(TcpSockets, ClosingWithUnreadBytesResets) {
  TcpConnection tcp;
  sendText(tcp.client, "unread");
  awaitEvents(tcp.server, POLLIN);
  tcp.server = FileDescriptor();
  EXPECT_EQ(receiveText(tcp.client), "ECONNRESET");
  EXPECT_EQ(receiveText(tcp.client), "");
  EXPECT_EQ(sendText(tcp.client, "x"), -EPIPE);
}

TEST_P(TcpSockets, BytesThatCameBeforeAResetCanBeRead) {
  TcpConnection tcp;
  sendText(tcp.server, "before");
  setSocketOption(tcp.server, SOL_SOCKET, SO_LINGER, linger{1, 0});
  tcp.server = FileDescriptor();
  EXPECT_EQ(awaitEvents(tcp.client, 0), POLLERR | POLLHUP);
  EXPECT_EQ(receiveText(tcp.client), "before");
  EXPECT_EQ(receiveText(tcp.client), "ECONNRESET");
}

TEST_P(TcpSockets, ARefusedConnectIsReportedOnce) {
  const FileDescriptor not_listening = ipSocket();
  bindTo(not_listening, ipAddress("127.0.0.1"));
  EXPECT_EQ(connectTo(ipSocket(), ownAddress(not_listening)), -ECONNREFUSED);
  const FileDescriptor client = ipSocket(SOCK_STREAM | SOCK_NONBLOCK);
  EXPECT_EQ(connectTo(client, ownAddress(not_listening)), -EINPROGRESS);
  EXPECT_EQ(awaitEvents(client, POLLOUT), POLLOUT | POLLERR | POLLHUP);
  EXPECT_EQ(socketOption(client, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
  EXPECT_EQ(socketOption(client, SOL_SOCKET, SO_ERROR), 0);
}

TEST_P(TcpSockets, ClosingAListenerResetsThoseWhoWait) {
  FileDescriptor listener = loopbackListener(1);
  const FileDescriptor client = ipSocket();
  ASSERT_EQ(connectTo(client, ownAddress(listener)), 0);
  awaitEvents(listener, POLLIN);
  listener = FileDescriptor();
  EXPECT_EQ(receiveText(client), "ECONNRESET");
}

TEST_P(TcpSockets, AFullBacklogDropsSynsUntilThereIsRoom) {
  const FileDescriptor listener = loopbackListener(1);
  const std::array admitted{ipSocket(), ipSocket()};
  for (const FileDescriptor& client : admitted)
    ASSERT_EQ(connectTo(client, ownAddress(listener)), 0);
  const FileDescriptor late = ipSocket(SOCK_STREAM | SOCK_NONBLOCK);
  EXPECT_EQ(connectTo(late, ownAddress(listener)), -EINPROGRESS);
  EXPECT_EQ(awaitEvents(late, POLLOUT, 20), 0);
  EXPECT_EQ(connectTo(late, ownAddress(listener)), -EALREADY);
  EXPECT_EQ(sendText(late, "x"), -EAGAIN);
  EXPECT_EQ(receiveText(late), "EAGAIN");

  const FileDescriptor accepted(accept(listener.fd(), nullptr, nullptr));
  EXPECT_EQ(awaitEvents(late, POLLOUT), POLLOUT);
  EXPECT_EQ(connectTo(late, ownAddress(listener)), 0);
  EXPECT_EQ(connectTo(late, ownAddress(listener)), -EISCONN);
}

TEST_P(TcpSockets, TimeoutsEndAcceptReceiveAndConnect) {
  constexpr timeval kShort{0, 10'000};
  const FileDescriptor listener = loopbackListener(0);
  setSocketOption(listener, SOL_SOCKET, SO_RCVTIMEO, kShort);
  EXPECT_EQ(resultOf(accept(listener.fd(), nullptr, nullptr)), -EAGAIN);
  const FileDescriptor first = ipSocket();
  ASSERT_EQ(connectTo(first, ownAddress(listener)), 0);
  setSocketOption(first, SOL_SOCKET, SO_RCVTIMEO, kShort);
  EXPECT_EQ(receiveText(first), "EAGAIN");
  const FileDescriptor second = ipSocket();
  setSocketOption(second, SOL_SOCKET, SO_SNDTIMEO, kShort);
  EXPECT_EQ(connectTo(second, ownAddress(listener)), -EINPROGRESS);
}

TEST_P(TcpSockets, SmallBuffersFillSooner) {
  FileDescriptor client = ipSocket();
  const FileDescriptor listener = ipSocket();
  setSocketOption(client, SOL_SOCKET, SO_SNDBUF, 16 << 10);
  setSocketOption(listener, SOL_SOCKET, SO_RCVBUF, 16 << 10);
  const TcpConnection tcp(std::move(client), listener);
  EXPECT_EQ(socketOption(tcp.client, SOL_SOCKET, SO_SNDBUF), 32 << 10);
  EXPECT_EQ(socketOption(tcp.server, SOL_SOCKET, SO_RCVBUF), 32 << 10);
  const std::size_t sent = fillBuffers(tcp.client);
  EXPECT_GE(sent, 16 << 10);
  EXPECT_LE(sent, 128 << 10);
  EXPECT_GT(fillBuffers(TcpConnection().client), 512 << 10);

  std::string bytes(sent, '\0');
  EXPECT_EQ(recv(tcp.server.fd(), bytes.data(), sent, MSG_WAITALL), std::ssize(bytes));
  EXPECT_EQ(awaitEvents(tcp.client, POLLOUT), POLLOUT);
}

TEST_P(TcpSockets, TheUserTimeoutEndsAWaitForAPeerThatNeverReads) {
  const FileDescriptor listener = ipSocket();
  setSocketOption(listener, SOL_SOCKET, SO_RCVBUF, 16 << 10);
  const TcpConnection tcp(ipSocket(), listener);
  setSocketOption(tcp.client, IPPROTO_TCP, TCP_USER_TIMEOUT, 100);
  fillBuffers(tcp.client);
  EXPECT_EQ(receiveText(tcp.client), "ETIMEDOUT");
}

TEST_P(TcpSockets, OptionsAreCheckedAndInherited) {
  const FileDescriptor listener = ipSocket();
  EXPECT_EQ(setSocketOption(listener, IPPROTO_TCP, TCP_KEEPIDLE, 0), -EINVAL);
  EXPECT_EQ(setSocketOption(listener, IPPROTO_TCP, TCP_KEEPIDLE, 5), 0);
  EXPECT_EQ(setSocketOption(listener, IPPROTO_TCP, TCP_NODELAY, 1), 0);
  const TcpConnection tcp(ipSocket(), listener);
  EXPECT_EQ(socketOption(tcp.server, IPPROTO_TCP, TCP_KEEPIDLE), 5);
  EXPECT_EQ(socketOption(tcp.server, IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(socketOption(tcp.server, SOL_SOCKET, SO_DOMAIN), AF_INET);
  EXPECT_EQ(socketOption(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
}

TEST_P(TcpSockets, APortIsSharedOnlyUntilOneListens) {
  const std::array sockets{ipSocket(), ipSocket(), ipSocket()};
  for (const FileDescriptor& each : sockets) setSocketOption(each, SOL_SOCKET, SO_REUSEADDR, 1);
  ASSERT_EQ(bindTo(sockets[0], ipAddress("127.0.0.1")), 0);
  const sockaddr_in address = ownAddress(sockets[0]);
  EXPECT_EQ(bindTo(ipSocket(), address), -EADDRINUSE);
  EXPECT_EQ(bindTo(sockets[1], address), 0);
  EXPECT_EQ(listen(sockets[1].fd(), 1), 0);
  EXPECT_EQ(resultOf(listen(sockets[0].fd(), 1)), -EADDRINUSE);
  EXPECT_EQ(bindTo(sockets[2], address), -EADDRINUSE);
}

MOONQUAKE_ON_BOTH_KERNELS(UdpSockets);

TEST_P(UdpSockets, KeepBoundariesAndHearOfAClosedPort) {
  FileDescriptor receiver = ipSocket(SOCK_DGRAM);
  const FileDescriptor sender = ipSocket(SOCK_DGRAM);
  ASSERT_EQ(bindTo(receiver, ipAddress("127.0.0.1")), 0);
  ASSERT_EQ(connectTo(sender, ownAddress(receiver)), 0);
  sendText(sender, "one");
  sendText(sender, "two");
  EXPECT_EQ(receiveText(receiver), "one");
  EXPECT_EQ(receiveText(receiver), "two");
  receiver = FileDescriptor();
  EXPECT_EQ(sendText(sender, "lost"), 4);
  EXPECT_EQ(receiveText(sender), "ECONNREFUSED");
}

MOONQUAKE_ON_BOTH_KERNELS(UnixSockets);

TEST_P(UnixSockets, AFullBacklogRefusesOrBlocks) {
  const FileDescriptor listener(socket(AF_UNIX, SOCK_STREAM, 0));
  sockaddr_un address{AF_UNIX, {}};
  ("moonquake-test-" + std::to_string(getpid())).copy(address.sun_path + 1, 64);
  ASSERT_EQ(bindTo(listener, address), 0);
  ASSERT_EQ(listen(listener.fd(), 0), 0);
  const FileDescriptor first(socket(AF_UNIX, SOCK_STREAM, 0));
  EXPECT_EQ(connectTo(first, address), 0);
  EXPECT_EQ(connectTo(FileDescriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), address),
            -EAGAIN);
  std::thread acceptor([&] {
    usleep(5000);
    close(accept(listener.fd(), nullptr, nullptr));
  });
  EXPECT_EQ(connectTo(FileDescriptor(socket(AF_UNIX, SOCK_STREAM, 0)), address), 0);
  acceptor.join();
}

TEST_P(UnixSockets, AWriteToAClosedPeerFailsAtOnce) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  const FileDescriptor one(ends[0]);
  FileDescriptor other(ends[1]);
  sendText(other, "a");
  sendText(other, "b");
  other = FileDescriptor();
  EXPECT_EQ(sendText(one, "x"), -EPIPE);
  for (const char* expected : {"a", "b", ""}) EXPECT_EQ(receiveText(one), expected);
}

MOONQUAKE_ON_BOTH_KERNELS(Interfaces);

TEST_P(Interfaces, LoopbackIsDescribedByIoctl) {
  const FileDescriptor any = ipSocket();
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  ASSERT_EQ(ioctl(any.fd(), SIOCGIFFLAGS, &request), 0);
  EXPECT_EQ(request.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
  ASSERT_EQ(ioctl(any.fd(), SIOCGIFMTU, &request), 0);
  EXPECT_EQ(request.ifr_mtu, 65536);
  EXPECT_EQ(if_nametoindex("lo"), 1);
  std::array<char, IF_NAMESIZE> name{};
  EXPECT_STREQ(if_indextoname(1, name.data()), "lo");
  std::strcpy(request.ifr_name, "missing0");
  EXPECT_EQ(resultOf(ioctl(any.fd(), SIOCGIFINDEX, &request)), -ENODEV);
}

}  // namespace
}  // namespace moonquake::lockstep
