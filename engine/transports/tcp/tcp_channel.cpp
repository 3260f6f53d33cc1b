#include "engine/transports/tcp/tcp_channel.h"

#include <algorithm>

namespace moonquake::tcp {
namespace {

using namespace std::chrono_literals;

constexpr int kFailuresUntilDown = 3;
// This is longer than Linux's minimum retransmission timeout of 200 ms.
constexpr Duration kInitialStallTimeout = 250ms;
constexpr Duration kMaxStallTimeout = 2s;
constexpr Duration kInitialBackoff = 1ms;
constexpr Duration kMaxBackoff = 250ms;
// Another connection pays off only when each existing one has this many bytes in flight.
constexpr std::uint64_t kBusyBytes = 256 << 10;

}  // namespace

TcpChannel::TcpChannel(const EngineRuntime& runtime, Peer& peer)
    : PeerChannel(runtime, peer, TCP),
      stall_timeout_(kInitialStallTimeout, kMaxStallTimeout),
      backoff_(kInitialBackoff, kMaxBackoff),
      timer_(runtime.network.makeTimer([this] { advance(); })) {}

void TcpChannel::driveConnections() {
  sendSlices();
  if (!needsConnection()) return;
  const TimePoint now = runtime().env.now();
  if (const TimePoint due = connect_started_at_ + backoff_.delay();
      consecutive_failures_ > 0 && now < due) {
    return timer_->arm(due);
  }
  if (!port_) return requestPort();
  connect();
}

void TcpChannel::sendSlices() {
  const TimePoint now = runtime().env.now();
  while (const Slice* slice = nextSlice()) {
    TcpConnection* least_loaded = nullptr;
    for (const auto& connection : connections_) {
      if (!connection->canAcceptSlice()) continue;
      if (least_loaded == nullptr || connection->bytesInFlight() < least_loaded->bytesInFlight()) {
        least_loaded = connection.get();
      }
    }
    if (least_loaded == nullptr) break;
    if (slice->isWrite() && now >= slice->attempt->route.deadline) {
      failAttempt(*slice->attempt, timeoutFailure());
    } else {
      least_loaded->appendSlice(takeSlice(*least_loaded, runtime().settings.tcp.slice_bytes), now);
    }
  }
  for (const auto& connection : connections_) connection->flush();
}

bool TcpChannel::needsConnection() const {
  if (port_requested_) return false;
  // A path that is down reconnects even without demand, because work that has failed over would
  // never ask for it.
  if (connections_.empty()) return down_ || hasWaitingWork();
  return connections_.size() < runtime().settings.tcp.connections &&
         std::ranges::all_of(
             connections_,
             [](const auto& connection) { return connection->bytesInFlight() >= kBusyBytes; });
}

void TcpChannel::requestPort() {
  port_requested_ = true;
  peer().session().call(DataPortRequest{}, lifetime_,
                        [this](const Status& status, DataPortRequest::Reply reply) {
                          port_requested_ = false;
                          if (status.ok()) {
                            port_ = reply.port;
                          } else {
                            connect_started_at_ = runtime().env.now();
                            recordFailures(kFailuresUntilDown, "the peer has no TCP transport");
                          }
                          scheduleAdvance();
                        });
}

void TcpChannel::connect() {
  connect_started_at_ = runtime().env.now();
  TcpConnection::Delegate& delegate = *this;
  const Address address{peer().ref()->address.host, *port_};
  connections_.push_back(std::make_unique<TcpConnection>(*this, delegate, address));
}

void TcpChannel::onJoined() {
  down_ = false;
  setPathUp();
  scheduleAdvance();
}

void TcpChannel::onResponse(Duration latency) {
  consecutive_failures_ = 0;
  backoff_.reset();
  if (latency < stallTimeout() / 8) stall_timeout_.shrink();
  if (down_) onJoined();
  if (hasWaitingWork()) scheduleAdvance();
}

void TcpChannel::onError(TcpConnection& connection, std::string why, bool stalled) {
  // A stall is a problem of the path, and the other connections would only stall in turn.
  closeIf([&](const DataConnection& other) { return stalled || &other == &connection; }, why);
  if (stalled) stall_timeout_.grow();
  recordFailures(stalled ? kFailuresUntilDown : 1, why);
}

void TcpChannel::recordFailures(int count, const std::string& why) {
  consecutive_failures_ = std::min(consecutive_failures_ + count, kFailuresUntilDown);
  backoff_.grow();
  if (consecutive_failures_ < kFailuresUntilDown || !connections_.empty()) return;
  down_ = true;
  setPathDown({FailureReason::kUnreachable, why});
}

void TcpChannel::closeIf(const ConnectionPredicate& predicate, const std::string& why) {
  for (auto& connection : connections_) {
    if (predicate(*connection)) closeAndRequeue(std::move(connection), why);
  }
  std::erase(connections_, nullptr);
}

void TcpChannel::onSessionClosed() {
  port_.reset();
  port_requested_ = false;
  closeIf([](const DataConnection&) { return true; }, "the session ended");
}

void TcpChannel::onConnectionClosed(const ConnectionClosedNotice& notice) {
  for (const auto& connection : connections_) {
    if (connection->id == notice.connection) connection->known_to_target = false;
  }
  closeIf([&notice](const DataConnection& other) { return other.id == notice.connection; },
          notice.why);
}

}  // namespace moonquake::tcp
