#include "harness/lockstep/files/tcp.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/files/file.h"
#include "harness/lockstep/files/network.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

constexpr Nanos kSynRto = kSecond;
constexpr Nanos kMinRto = 200 * kMillisecond;
constexpr Nanos kMaxRto = 120 * kSecond;
/// These are the sysctls tcp_retries2 and tcp_orphan_retries.
constexpr int kMaxRetransmits = 15;
constexpr int kMaxOrphanRetransmits = 8;
/// The congestion window: how much is sent while acknowledgements are lost.
constexpr std::size_t kMaxUnacknowledgedBytes = 64 << 10;

int tcpOption(const Socket& socket, int name) { return socket.option(IPPROTO_TCP, name); }

Nanos userTimeout(const Socket& socket) {
  return tcpOption(socket, TCP_USER_TIMEOUT) * kMillisecond;
}

bool losesPacket(const Socket& socket, Direction direction) {
  return dropsPacket(socket, socket.remote, direction);
}

bool hasLossyPath(const Socket& socket) {
  return isPartitioned(socket, socket.remote, Direction::kOutbound) ||
         isPartitioned(socket, socket.remote, Direction::kInbound);
}

void armTcpTimer(File& file, Nanos deadline) {
  Timer& timer = socketOf(file).tcp.timer;
  timer.owner = &file;
  arm(timer, deadline);
}

Nanos userDeadline(const Socket& socket) {
  const Nanos since = socket.tcp.first_retransmit;
  return userTimeout(socket) > 0 && since != kNever ? since + userTimeout(socket) : kNever;
}

void armRetransmission(File& file, Nanos first_rto) {
  const Socket& socket = socketOf(file);
  const Nanos rto = std::min(first_rto << std::min(socket.tcp.retransmits, 10), kMaxRto);
  // TCP_USER_TIMEOUT never shortens the first wait.
  const Nanos limit = socket.tcp.retransmits > 0 ? userDeadline(socket) : kNever;
  armTcpTimer(file, std::min(machine().now + rto, limit));
}

/// The file may be gone afterwards.
void endConnection(File& file, int error) {
  abortConnection(file, error);
  if (socketOf(file).tcp.orphaned) release(file);
}

void sendSyn(File& file) {
  Socket& socket = socketOf(file);
  File* listener = findReceiver(socket, socket.remote);
  if (losesPacket(socket, Direction::kOutbound) ||
      (listener != nullptr && hasFullBacklog(socketOf(*listener))) ||
      losesPacket(socket, Direction::kInbound)) {
    return armRetransmission(file, kSynRto);
  }
  resetTcpState(socket);
  if (listener == nullptr) return abortConnection(file, ECONNREFUSED);
  queueConnection(file, *listener, socket.remote);
}

/// The peer has been closed, so it answers bytes with a reset.
void transmitToClosedPeer(File& file) {
  Socket& socket = socketOf(file);
  if (socket.peer != nullptr) endConnection(*socket.peer, ECONNRESET);
  if (!losesPacket(socket, Direction::kInbound)) endConnection(file, ECONNRESET);
}

void transmit(File& file) {
  Socket& socket = socketOf(file);
  TcpState& tcp = socket.tcp;
  if (losesPacket(socket, Direction::kOutbound)) return;
  const bool has_bytes = tcp.unsent_bytes + tcp.unacknowledged_bytes > 0;
  if (socket.peer == nullptr || (has_bytes && socketOf(*socket.peer).tcp.orphaned))
    return transmitToClosedPeer(file);

  const bool acknowledged = !losesPacket(socket, Direction::kInbound);
  while (!tcp.unsent.empty() &&
         (acknowledged || tcp.unacknowledged_bytes < kMaxUnacknowledgedBytes)) {
    tcp.unsent_bytes -= tcp.unsent.front().size;
    tcp.unacknowledged_bytes += tcp.unsent.front().size;
    deliver(*socket.peer, std::move(tcp.unsent.front()));
    tcp.unsent.pop_front();
  }
  if (tcp.unsent.empty() && socket.cannot_send) deliverEndOfStream(*socket.peer);
  if (!acknowledged) return;
  resetTcpState(socket);
  if (tcp.orphaned) return release(file);
  notify(file, EPOLLOUT);
}

void retransmit(File& file) {
  Socket& socket = socketOf(file);
  TcpState& tcp = socket.tcp;
  const bool connecting = socket.state == Socket::State::kConnecting;
  const int limit = connecting     ? tcpOption(socket, TCP_SYNCNT)
                    : tcp.orphaned ? kMaxOrphanRetransmits
                                   : kMaxRetransmits;
  const bool counts_tries = connecting || userTimeout(socket) == 0;
  if (machine().now >= userDeadline(socket) || (counts_tries && tcp.retransmits >= limit))
    return endConnection(file, ETIMEDOUT);
  if (tcp.retransmits++ == 0 && !connecting) tcp.first_retransmit = machine().now;
  if (connecting) return sendSyn(file);
  armRetransmission(file, kMinRto);
  transmit(file);
}

Nanos windowDeadline(const Socket& socket) {
  const Nanos since = socket.tcp.window_closed_since;
  return since != kNever && userTimeout(socket) > 0 ? since + kMinRto + userTimeout(socket)
                                                    : kNever;
}

Nanos nextProbeTime(Socket& socket) {
  TcpState& tcp = socket.tcp;
  const bool answered = !hasLossyPath(socket) && socket.peer != nullptr && tcp.probes == 0;
  if (answered || socket.option(SOL_SOCKET, SO_KEEPALIVE) == 0) return kNever;
  const Nanos idle = tcpOption(socket, TCP_KEEPIDLE) * kSecond;
  // The probes that were due before now have been answered.
  if (tcp.probes == 0 && tcp.last_heard + idle < machine().now)
    tcp.last_heard += (machine().now - tcp.last_heard) / idle * idle;
  return tcp.last_heard + idle + tcp.probes * (tcpOption(socket, TCP_KEEPINTVL) * kSecond);
}

void probe(File& file) {
  Socket& socket = socketOf(file);
  TcpState& tcp = socket.tcp;
  const bool gives_up =
      userTimeout(socket) > 0
          ? tcp.probes > 0 && machine().now - tcp.last_heard >= userTimeout(socket)
          : tcp.probes >= tcpOption(socket, TCP_KEEPCNT);
  if (gives_up) {
    sendReset(socket);
    return abortConnection(file, ETIMEDOUT);
  }
  if (losesPacket(socket, Direction::kOutbound) || losesPacket(socket, Direction::kInbound)) {
    ++tcp.probes;
  } else if (socket.peer == nullptr) {
    return abortConnection(file, ECONNRESET);
  } else {
    tcp.hear();
  }
  armIdleTimer(file);
}

}  // namespace

void startHandshake(File& file) {
  Socket& socket = socketOf(file);
  socket.state = Socket::State::kConnecting;
  socket.tcp.first_retransmit = machine().now;
  sendSyn(file);
}

bool isImpaired(const Socket& socket) {
  if (!socket.isTcp() || network().links.empty()) return false;
  return socket.tcp.stalled || hasLossyPath(socket) ||
         (socket.peer != nullptr && socketOf(*socket.peer).tcp.orphaned);
}

void transmitOrQueue(File& file) {
  TcpState& tcp = socketOf(file).tcp;
  if (!std::exchange(tcp.stalled, true)) armRetransmission(file, kMinRto);
  // After a time-out the congestion window is one segment, so only the timer sends.
  if (tcp.retransmits == 0) transmit(file);
}

void setWindowClosed(File& file, bool closed) {
  Socket& socket = socketOf(file);
  if (!socket.isTcp() || closed == (socket.tcp.window_closed_since != kNever)) return;
  socket.tcp.window_closed_since = closed ? machine().now : kNever;
  if (userTimeout(socket) > 0) armIdleTimer(file);
}

void armIdleTimer(File& file) {
  Socket& socket = socketOf(file);
  if (!socket.isTcp() || socket.state != Socket::State::kConnected || socket.tcp.stalled) return;
  const Nanos deadline = std::min(windowDeadline(socket), nextProbeTime(socket));
  armTcpTimer(file, std::max(deadline, machine().now));
}

void onTcpTimer(File& file) {
  Socket& socket = socketOf(file);
  if (socket.tcp.stalled || socket.state == Socket::State::kConnecting) return retransmit(file);
  if (machine().now >= windowDeadline(socket)) return abortConnection(file, ETIMEDOUT);
  const Nanos idle = tcpOption(socket, TCP_KEEPIDLE) * kSecond;
  const bool keeps_alive = socket.option(SOL_SOCKET, SO_KEEPALIVE) != 0;
  if (keeps_alive && machine().now >= socket.tcp.last_heard + idle) return probe(file);
  armIdleTimer(file);
}

void resetTcpState(Socket& socket) {
  cancel(socket.tcp.timer);
  for (Message& message : socket.tcp.unsent) discard(message);
  socket.tcp = {.last_heard = machine().now, .orphaned = socket.tcp.orphaned};
}

}  // namespace moonquake::lockstep
