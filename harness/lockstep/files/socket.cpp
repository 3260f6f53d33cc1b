#include "harness/lockstep/files/socket.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/files/network.h"

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kPipeBytes = 64 << 10;
constexpr std::size_t kUnixSocketBytes = 416 << 10;
/// The sender's and the receiver's buffers together.
constexpr std::size_t kTcpBytes = 2 << 20;
constexpr std::uint32_t kAllEvents = EPOLLIN | EPOLLOUT | EPOLLRDHUP;

// As in Linux, a sender is woken only when a good part of the buffer is free.
bool hasRoomToSend(const Socket& socket) {
  if (socket.peer == nullptr) return true;
  Socket& peer = socketOf(*socket.peer);
  const bool has_room = peer.received_bytes <= capacityOf(peer) / 2;
  peer.sender_waits |= !has_room;
  return has_room;
}

std::uint32_t eventsOfPipe(const Socket& end) {
  const bool alone = end.peer == nullptr;
  if (end.cannot_send) return (end.received.empty() ? 0U : EPOLLIN) | (alone ? EPOLLHUP : 0U);
  return (hasRoomToSend(end) ? EPOLLOUT : 0U) | (alone ? EPOLLERR : 0U);
}

void leavePeer(Socket& socket) {
  File& peer_file = *socket.peer;
  Socket& peer = socketOf(peer_file);
  peer.peer = nullptr;
  const auto lingering = socket.option<linger>(SOL_SOCKET, SO_LINGER);
  const bool unread = !socket.received.empty() && !socket.isPipe();
  if (socket.isTcp() && (unread || (lingering.l_onoff != 0 && lingering.l_linger == 0)))
    return abortConnection(peer_file, ECONNRESET);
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

Socket& socketOf(File& file) { return *kindOf<Socket>(&file); }

std::size_t capacityOf(const Socket& socket) {
  return socket.isPipe() ? kPipeBytes : socket.isTcp() ? kTcpBytes : kUnixSocketBytes;
}

std::uint32_t eventsOf(const Socket& socket) {
  using enum Socket::State;
  if (socket.isPipe()) return eventsOfPipe(socket);
  if (socket.state == kListening) return socket.backlog.empty() ? 0U : EPOLLIN;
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
  }
}

void abortConnection(File& file, int error) {
  Socket& socket = socketOf(file);
  // Linux reports a reset that follows the peer's FIN as a broken pipe.
  socket.error = error == ECONNRESET && socket.cannot_receive ? EPIPE : error;
  socket.state = Socket::State::kDisconnected;
  socket.cannot_receive = socket.cannot_send = true;
  notify(file, kAllEvents | EPOLLERR | EPOLLHUP);
}

void stopSending(Socket& socket) {
  socket.cannot_send = true;
  if (socket.peer == nullptr) return;
  socketOf(*socket.peer).cannot_receive = true;
  notify(*socket.peer, EPOLLIN | EPOLLRDHUP);
}

void closeSocket(File& file) {
  Socket& socket = socketOf(file);
  unbind(file);
  if (socket.peer != nullptr) leavePeer(socket);
  for (File* waiting : socket.backlog) {
    if (File* client = std::exchange(socketOf(*waiting).peer, nullptr)) {
      socketOf(*client).peer = nullptr;
      abortConnection(*client, ECONNRESET);
    }
    release(*waiting);
  }
  for (Message& message : socket.received) discard(message);
}

long controlSocket(Socket& socket, unsigned request, void* argument) {
  std::size_t bytes = 0;
  if (request == FIONREAD) {
    const bool one_message = socket.type == SOCK_DGRAM && !socket.received.empty();
    bytes = one_message ? socket.received.front().size : socket.received_bytes;
  } else if (request == SIOCOUTQ) {
    bytes = socket.peer != nullptr && !socket.isIp() ? socketOf(*socket.peer).received_bytes : 0;
  } else {
    return socket.isPipe() ? -ENOTTY : -ENODEV;
  }
  *static_cast<int*>(argument) = static_cast<int>(bytes);
  return 0;
}

}  // namespace moonquake::lockstep
