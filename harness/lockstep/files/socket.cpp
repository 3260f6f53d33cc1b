#include "harness/lockstep/files/socket.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/files/interfaces.h"
#include "harness/lockstep/files/network.h"
#include "harness/lockstep/files/tcp.h"

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kPipeBytes = 64 << 10;
constexpr std::size_t kSocketBufferBytes = 416 << 10;
/// With these, a TCP connection holds about as much as one of Linux's with an MTU of 1,500: 800 KiB
/// at first, and 6 MiB once its peer has read a megabyte or two.
constexpr std::size_t kFirstTcpSendBytes = 672 << 10;
constexpr std::size_t kFirstTcpReceiveBytes = 128 << 10;
constexpr std::size_t kMaxTcpSendBytes = 4 << 20;
constexpr std::size_t kMaxTcpReceiveBytes = 2 << 20;
constexpr std::size_t kGrowthPerByteRead = 2;
constexpr std::uint32_t kAllEvents = EPOLLIN | EPOLLOUT | EPOLLRDHUP;

std::uint32_t eventsOfPipe(const Socket& end) {
  const bool alone = end.peer == nullptr && end.state == Socket::State::kConnected;
  if (end.cannot_send) return (end.received.empty() ? 0U : EPOLLIN) | (alone ? EPOLLHUP : 0U);
  return (hasRoomToSend(end) ? EPOLLOUT : 0U) | (alone ? EPOLLERR : 0U);
}

bool closesWithReset(const Socket& socket) {
  const auto lingering = socket.option<linger>(SOL_SOCKET, SO_LINGER);
  return socket.isTcp() &&
         (!socket.received.empty() || (lingering.l_onoff != 0 && lingering.l_linger == 0));
}

/// Returns the former peer, or null.
File* detach(Socket& socket) {
  File* peer = std::exchange(socket.peer, nullptr);
  if (peer != nullptr) socketOf(*peer).peer = nullptr;
  return peer;
}

void leavePeer(Socket& socket) {
  if (closesWithReset(socket)) return sendReset(socket);
  File& peer_file = *detach(socket);
  Socket& peer = socketOf(peer_file);
  const bool unread = !socket.received.empty() && !socket.isPipe();
  if (socket.type == SOCK_DGRAM) return notify(peer_file, EPOLLOUT);
  peer.cannot_receive = true;
  // TCP learns that nobody reads only from the reset that answers its next bytes.
  if (!socket.isTcp() && !socket.isPipe()) peer.cannot_send = true;
  if (unread) peer.error = ECONNRESET;
  notify(peer_file, kAllEvents | (socket.isTcp() ? 0U : EPOLLHUP));
}

}  // namespace

void discard(Message& message) {
  sharedHeap().free(message.bytes, message.size);
  dropFiles(message.files);
  if (message.sender != nullptr) destroyShared(message.sender);
}

Socket newSocket(int domain, int type) {
  const Process& owner = currentProcess();
  Socket socket{.domain = domain, .type = type, .host = owner.host, .owner_pid = owner.id};
  if (domain == AF_INET) socket.local.ip = IpAddress::v4(INADDR_ANY);
  socket.send_buffer = socket.receive_buffer = socket.isPipe() ? kPipeBytes : kSocketBufferBytes;
  if (!socket.isTcp()) return socket;
  socket.send_buffer = kFirstTcpSendBytes;
  socket.receive_buffer = kFirstTcpReceiveBytes;
  for (const auto& [name, value] :
       {std::pair(TCP_KEEPIDLE, 7200), {TCP_KEEPINTVL, 75}, {TCP_KEEPCNT, 9}, {TCP_SYNCNT, 6}})
    socket.options[{IPPROTO_TCP, name}] =
        std::bit_cast<Socket::OptionValue>(std::array{value, 0, 0, 0});
  return socket;
}

Socket& socketOf(File& file) { return *kindOf<Socket>(&file); }

// TCP's bytes wait in the peer's buffer first, and then in the sender's.
std::size_t capacityOf(const Socket& socket) {
  const bool reaches_peer = socket.isTcp() && socket.peer != nullptr && !socket.tcp.stalled;
  return socket.send_buffer + (reaches_peer ? socketOf(*socket.peer).receive_buffer : 0);
}

void growBuffers(Socket& sender, Socket& receiver, std::size_t bytes_read) {
  const auto grow = [&](const Socket& socket, int option, std::size_t& size, std::size_t limit) {
    if (size < limit && !socket.options.contains(std::pair(SOL_SOCKET, option)))
      size = std::min(size + kGrowthPerByteRead * bytes_read, limit);
  };
  if (!sender.isTcp()) return;
  grow(sender, SO_SNDBUF, sender.send_buffer, kMaxTcpSendBytes);
  grow(receiver, SO_RCVBUF, receiver.receive_buffer, kMaxTcpReceiveBytes);
}

std::size_t outstandingBytes(const Socket& socket) {
  if (socket.tcp.stalled) return socket.tcp.unsent_bytes + socket.tcp.unacknowledged_bytes;
  return socket.peer != nullptr ? socketOf(*socket.peer).received_bytes : 0;
}

bool hasRoomToSend(const Socket& socket) {
  const std::size_t capacity = capacityOf(socket);
  const bool has_room =
      outstandingBytes(socket) <= (socket.isPipe() ? capacity - PIPE_BUF : capacity / 2);
  socket.waits_for_room |= !has_room;
  return has_room;
}

std::uint32_t eventsOf(const Socket& socket) {
  using enum Socket::State;
  if (socket.isPipe()) return eventsOfPipe(socket);
  if (socket.state == kListening) return socket.backlog.empty() ? 0U : EPOLLIN;
  if (socket.state == kConnecting) return 0;
  std::uint32_t events = socket.received.empty() ? 0U : EPOLLIN;
  if (socket.cannot_receive) events |= EPOLLIN | EPOLLRDHUP;
  if (socket.cannot_send || hasRoomToSend(socket)) events |= EPOLLOUT;
  if (socket.error != 0) events |= EPOLLERR;
  const bool never_connected = socket.state == kUnconnected && socket.type != SOCK_DGRAM;
  if (never_connected || (socket.cannot_receive && socket.cannot_send)) events |= EPOLLHUP;
  return events;
}

Nanos deadlineOf(const Socket& socket, int name) {
  const auto timeout = socket.option<timeval>(SOL_SOCKET, name);
  const Nanos time = toNanos({timeout.tv_sec, timeout.tv_usec * kMicrosecond});
  return time > 0 ? deadlineAfter(time) : kNever;
}

void join(File& one, File& other) {
  for (const auto& [file, peer] : {std::pair(&one, &other), {&other, &one}}) {
    Socket& socket = socketOf(*file);
    socket.state = Socket::State::kConnected;
    socket.peer = peer;
    socket.peer_pid = socketOf(*peer).owner_pid;
    socket.remote = socketOf(*peer).local;
    socket.tcp.hear();
  }
}

bool hasFullBacklog(const Socket& listener) {
  return listener.backlog.size() > listener.max_backlog;
}

void queueConnection(File& client, File& listener_file, const SocketAddress& address) {
  Socket& listener = socketOf(listener_file);
  File& server = *makeShared<File>(Socket{.domain = listener.domain,
                                          .type = listener.type,
                                          .host = listener.host,
                                          .local = address,
                                          .owner_pid = listener.owner_pid,
                                          .send_buffer = listener.send_buffer,
                                          .receive_buffer = listener.receive_buffer,
                                          .options = listener.options},
                                   1);
  join(client, server);
  listener.backlog.push_back(&server);
  notify(listener_file, EPOLLIN);
  notify(client, EPOLLOUT);
}

void deliver(File& file, Message message) {
  Socket& receiver = socketOf(file);
  receiver.received_bytes += message.size;
  receiver.received.push_back(std::move(message));
  receiver.tcp.hear();
  notify(file, EPOLLIN);
}

void deliverEndOfStream(File& receiver) {
  socketOf(receiver).cannot_receive = true;
  notify(receiver, EPOLLIN | EPOLLRDHUP);
}

// An orphaned peer finds out at its next retransmission.
void sendReset(Socket& socket) {
  File* peer = detach(socket);
  if (peer == nullptr || dropsPacket(socket, socket.remote, Direction::kOutbound)) return;
  if (!socketOf(*peer).tcp.orphaned) abortConnection(*peer, ECONNRESET);
}

void abortConnection(File& file, int error) {
  Socket& socket = socketOf(file);
  detach(socket);
  resetTcpState(socket);
  // Linux reports a reset that follows the peer's FIN as a broken pipe.
  socket.error = error == ECONNRESET && socket.cannot_receive ? EPIPE : error;
  socket.state = Socket::State::kDisconnected;
  socket.cannot_receive = socket.cannot_send = true;
  notify(file, kAllEvents | EPOLLERR | EPOLLHUP);
}

void stopSending(File& file) {
  Socket& socket = socketOf(file);
  const bool was_sending = !std::exchange(socket.cannot_send, true);
  if (isImpaired(socket)) {
    if (was_sending) transmitOrQueue(file);
  } else if (socket.peer != nullptr) {
    deliverEndOfStream(*socket.peer);
  }
}

bool closeSocket(File& file) {
  Socket& socket = socketOf(file);
  unbind(file);
  if (socket.peer != nullptr && (!socket.cannot_send || socket.tcp.stalled) && isImpaired(socket) &&
      !closesWithReset(socket)) {
    socket.tcp.orphaned = true;
    file.references = 1;
    stopSending(file);
    return false;
  }
  if (socket.peer != nullptr) leavePeer(socket);
  resetTcpState(socket);
  for (File* waiting : socket.backlog) {
    sendReset(socketOf(*waiting));
    release(*waiting);
  }
  for (Message& message : socket.received) discard(message);
  return true;
}

long controlSocket(Socket& socket, unsigned request, void* argument) {
  std::size_t bytes = 0;
  if (request == FIONREAD) {
    const bool one_message = socket.type == SOCK_DGRAM && !socket.received.empty();
    bytes = one_message ? socket.received.front().size : socket.received_bytes;
  } else if (request == SIOCOUTQ) {
    const std::size_t at_peer = capacityOf(socket) - socket.send_buffer;
    bytes = std::max(outstandingBytes(socket), at_peer) - at_peer;
  } else {
    return socket.isPipe() ? -ENOTTY : controlInterface(socket.host, request, argument);
  }
  *static_cast<int*>(argument) = static_cast<int>(bytes);
  return 0;
}

}  // namespace moonquake::lockstep
