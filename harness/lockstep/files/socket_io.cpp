#include "harness/lockstep/files/socket_io.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/files/network.h"
#include "harness/lockstep/files/route_netlink.h"
#include "harness/lockstep/files/tcp.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

/// A stream's bytes are queued in pieces, so that blocks of one size serve all writes.
constexpr std::size_t kPieceBytes = 64 << 10;

/// Returns nothing if the program's memory is not accessible.
std::optional<Message> takeMessage(Buffers& buffers, std::size_t size, PassedFiles& files) {
  Message message{static_cast<char*>(sharedHeap().allocate(size)), size, 0,
                  std::exchange(files, {})};
  if (!buffers.drain(message.bytes, size)) {
    discard(message);
    return std::nullopt;
  }
  noteProgress();
  return message;
}

void sendPiece(File& file, Message message) {
  Socket& socket = socketOf(file);
  if (isImpaired(socket)) {
    socket.tcp.unsent_bytes += message.size;
    socket.tcp.unsent.push_back(std::move(message));
    transmitOrQueue(file);
  } else if (socket.peer == nullptr) {
    discard(message);
    abortConnection(file, ECONNRESET);
  } else {
    socket.tcp.hear();
    deliver(*socket.peer, std::move(message));
  }
}

long brokenPipe(const Socket& socket, int flags) {
  if ((flags & MSG_NOSIGNAL) == 0 && socket.type == SOCK_STREAM)
    sendSignal(currentProcess(), &currentThread(), SIGPIPE, {SI_USER, currentProcess().id});
  return -EPIPE;
}

long whyCannotSend(Socket& socket, int flags) {
  if (socket.isPipe() && socket.cannot_send) return -EBADF;
  if (const int error = socket.isIp() ? std::exchange(socket.error, 0) : 0)
    return error == EPIPE ? brokenPipe(socket, flags) : -error;
  if (socket.state != Socket::State::kConnected && !socket.isTcp() && !socket.cannot_send)
    return -ENOTCONN;
  const bool broken = socket.cannot_send || socket.state != Socket::State::kConnected ||
                      (socket.peer == nullptr && !socket.isTcp());
  return broken ? brokenPipe(socket, flags) : 0;
}

long sendToPeer(File& file, Buffers& buffers, PassedFiles& files, int flags) {
  Socket& socket = socketOf(file);
  const Nanos deadline = deadlineOf(socket, SO_SNDTIMEO);
  const bool whole = socket.type != SOCK_STREAM || (socket.isPipe() && buffers.left() <= PIPE_BUF);
  if (whole && buffers.left() > capacityOf(socket)) return -EMSGSIZE;
  while (socket.state == Socket::State::kConnecting) {
    if (const long error = awaitFile(file, EPOLLOUT, (flags & MSG_DONTWAIT) != 0, deadline))
      return error;
  }
  for (long sent = 0;;) {
    if (sent > 0 && (socket.error != 0 || socket.cannot_send)) return sent;
    if (const long error = whyCannotSend(socket, flags)) return sent > 0 ? sent : error;
    if (buffers.left() == 0 && socket.type == SOCK_STREAM) return sent;
    const std::size_t capacity = capacityOf(socket);
    const std::size_t room = capacity - std::min(outstandingBytes(socket), capacity);
    if (room == 0 || (whole && room < std::min(buffers.left(), capacity / 2))) {
      socket.waits_for_room = true;
      setWindowClosed(file, true);
      const long error = awaitFile(file, EPOLLOUT, (flags & MSG_DONTWAIT) != 0, deadline);
      if (error != 0) return sent > 0 ? sent : error;
      continue;
    }
    const std::size_t size = whole ? buffers.left() : std::min({buffers.left(), room, kPieceBytes});
    std::optional<Message> piece = takeMessage(buffers, size, files);
    if (!piece) return sent > 0 ? sent : -EFAULT;
    sendPiece(file, std::move(*piece));
    sent += static_cast<long>(size);
    if (buffers.left() == 0) return sent;
  }
}

long sendDatagram(File& file, const msghdr& message, Buffers& buffers, PassedFiles& files) {
  Socket& socket = socketOf(file);
  if (socket.error != 0) return -std::exchange(socket.error, 0);
  SocketAddress destination = socket.remote;
  const bool connected = socket.state == Socket::State::kConnected;
  if (message.msg_name != nullptr) {
    if (const long error = destination.parse(socket.domain, message.msg_name, message.msg_namelen))
      return error;
  } else if (!connected) {
    return socket.isIp() ? -EDESTADDRREQ : -ENOTCONN;
  }
  if (const long error = bindForDestination(file, destination)) return error;

  const auto size = static_cast<long>(buffers.left());
  if (dropsPacket(socket, destination, Direction::kOutbound)) return size;
  File* receiver = findReceiver(socket, destination);
  if (receiver == nullptr) {
    if (!socket.isIp()) return -ECONNREFUSED;
    if (connected) socket.error = ECONNREFUSED;
    notify(file, EPOLLERR);
    return size;
  }
  if (socketOf(*receiver).received_bytes >= socketOf(*receiver).receive_buffer)
    return socket.isIp() ? size : -EAGAIN;
  std::optional<Message> datagram = takeMessage(buffers, size, files);
  if (!datagram) return -EFAULT;
  datagram->sender = makeShared<SocketAddress>(socket.local);
  if (socket.isIp() && socket.local.ip.isWildcard())
    datagram->sender->ip = sourceFor(socket, destination.ip);
  deliver(*receiver, std::move(*datagram));
  return size;
}

void consume(Socket& socket, std::size_t bytes) {
  Message& front = socket.received.front();
  front.consumed += bytes;
  socket.received_bytes -= bytes;
  if (front.consumed == front.size) {
    discard(front);
    socket.received.pop_front();
  }
  noteProgress();
  if (socket.peer == nullptr) return;
  Socket& sender = socketOf(*socket.peer);
  growBuffers(sender, socket, bytes);
  setWindowClosed(*socket.peer, false);
  if (sender.waits_for_room && hasRoomToSend(sender)) {
    sender.waits_for_room = false;
    notify(*socket.peer, EPOLLOUT);
  }
}

long takeDatagram(Socket& socket, Buffers& buffers, msghdr& message, PassedFiles& files,
                  int flags) {
  Message& next = socket.received.front();
  const std::size_t size = next.size;
  const std::size_t copied = std::min(size, buffers.left());
  const bool accessible = buffers.fill(next.bytes, copied);
  if (copied < size) message.msg_flags |= MSG_TRUNC;
  if (next.sender != nullptr)
    next.sender->write(socket.domain, message.msg_name, &message.msg_namelen);
  if ((flags & MSG_PEEK) == 0) {
    files.swap(next.files);
    consume(socket, size);
  }
  return accessible ? static_cast<long>((flags & MSG_TRUNC) != 0 ? size : copied) : -EFAULT;
}

/// It stops after bytes that came with descriptors, as Linux does.
long takeBytes(Socket& socket, Buffers& buffers, PassedFiles& files, int flags) {
  long taken = 0;
  for (auto next = socket.received.begin();
       next != socket.received.end() && buffers.left() > 0 && files.empty();) {
    Message& message = *next++;
    const std::size_t size = std::min(message.size - message.consumed, buffers.left());
    if (!buffers.fill(message.bytes + message.consumed, size)) return taken > 0 ? taken : -EFAULT;
    taken += static_cast<long>(size);
    if ((flags & MSG_PEEK) != 0) continue;
    files.swap(message.files);
    consume(socket, size);
  }
  return taken;
}

long receiveBytes(File& file, msghdr& message, PassedFiles& files, int flags) {
  Socket& socket = socketOf(file);
  Buffers buffers({message.msg_iov, message.msg_iovlen});
  if (socket.isPipe() && !socket.cannot_send) return -EBADF;
  const Nanos deadline = deadlineOf(socket, SO_RCVTIMEO);
  if (socket.type != SOCK_DGRAM) {
    if (socket.state == Socket::State::kUnconnected || socket.state == Socket::State::kListening)
      return -ENOTCONN;
    if (socket.type == SOCK_STREAM && buffers.left() == 0) return 0;
  }
  for (long received = 0;;) {
    if (!socket.received.empty()) {
      if (socket.type != SOCK_STREAM) return takeDatagram(socket, buffers, message, files, flags);
      const long taken = takeBytes(socket, buffers, files, flags);
      if (taken < 0) return received > 0 ? received : taken;
      received += taken;
      if (buffers.left() == 0 || !files.empty() ||
          (flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL)
        return received;
    }
    // The error EPIPE follows the end of the stream, which comes first.
    if (received == 0 && socket.error != 0 && socket.error != EPIPE)
      return -std::exchange(socket.error, 0);
    if (socket.cannot_receive) return received;
    if (const long error = awaitFile(file, EPOLLIN, (flags & MSG_DONTWAIT) != 0, deadline))
      return received > 0 ? received : error;
  }
}

}  // namespace

long sendOnSocket(File& file, const msghdr& message, int flags) {
  const Socket& socket = socketOf(file);
  Buffers buffers({message.msg_iov, message.msg_iovlen});
  if (socket.domain == AF_NETLINK) return sendToRouteNetlink(file, buffers);
  const bool is_over_ip = socket.domain != AF_UNIX;
  PassedFiles files;
  if (const long error = socket.domain == AF_UNIX ? holdFiles(message, files) : 0) return error;
  const long result = socket.type == SOCK_DGRAM && socket.peer == nullptr
                          ? sendDatagram(file, message, buffers, files)
                          : sendToPeer(file, buffers, files, flags);
  dropFiles(files);
  // One call can send megabytes over TCP. If they were free, a sender that never pauses would move
  // more in a virtual second than any wall time allows.
  constexpr long kPageSize = 4096;
  constexpr Nanos kPageTime = 800;
  if (is_over_ip) spend(std::max(result, 0L) / kPageSize * kPageTime);
  return result;
}

long receiveFromSocket(File& file, msghdr& message, int flags) {
  if ((flags & (MSG_OOB | MSG_ERRQUEUE)) != 0) return -EAGAIN;
  const bool names_sender = socketOf(file).type == SOCK_DGRAM;
  PassedFiles files;
  message.msg_flags = 0;
  const long result = receiveBytes(file, message, files, flags);
  if (result < 0) return result;
  if (!names_sender) message.msg_namelen = 0;
  giveFiles(files, message, flags);
  return result;
}

}  // namespace moonquake::lockstep
