#include "engine/transports/tcp/tcp_channel.h"

#include <algorithm>

namespace moonquake::tcp {
namespace {

using namespace std::chrono_literals;

constexpr int kStrikesToBeDown = 3;
// Longer than Linux waits to send a lost segment again, which is at least 200 ms.
constexpr Duration kFirstPatience = 250ms;
constexpr Duration kLongestPatience = 2s;
constexpr Duration kFirstRest = 1ms;
constexpr Duration kLongestRest = 250ms;
// A second stream pays only when the first has this much to do.
constexpr std::uint64_t kBusyBytes = 256 << 10;

}  // namespace

TcpLane::TcpLane(const Runtime& runtime, Peer& peer)
    : Lane(runtime, peer, TCP),
      patience_(kFirstPatience, kLongestPatience),
      rest_(kFirstRest, kLongestRest),
      timer_(runtime.network.makeTimer([this] { advance(); })) {}

void TcpLane::pump() {
  sendSlices();
  if (!wantsConnection()) return;
  const TimePoint now = runtime().env.now();
  if (const TimePoint due = attempted_at_ + rest_.wait(); strikes_ > 0 && now < due) {
    return timer_->arm(due);
  }
  if (!port_) return askPort();
  connect();
}

void TcpLane::sendSlices() {
  const TimePoint now = runtime().env.now();
  while (const Slice* waiting = next()) {
    Connection* idlest = nullptr;
    for (const auto& connection : connections_) {
      if (!connection->hasRoom()) continue;
      if (idlest == nullptr || connection->bytesInFlight() < idlest->bytesInFlight()) {
        idlest = connection.get();
      }
    }
    if (idlest == nullptr) break;
    if (waiting->writes() && now >= waiting->job->route.deadline) {
      doom(*waiting->job, timeoutFailure());
    } else {
      idlest->queue(load(*idlest, runtime().settings.tcp.slice_bytes), now);
    }
  }
  for (const auto& connection : connections_) connection->flush();
}

bool TcpLane::wantsConnection() const {
  if (asking_port_) return false;
  // A path that is down reconnects unasked: work that has moved elsewhere would never ask.
  if (connections_.empty()) return down_ || hasWaitingWork();
  return connections_.size() < runtime().settings.tcp.connections &&
         std::ranges::all_of(
             connections_,
             [](const auto& connection) { return connection->bytesInFlight() >= kBusyBytes; });
}

void TcpLane::askPort() {
  asking_port_ = true;
  peer().session().call(AskPort{}, lifetime_, [this](const Status& status, AskPort::Reply reply) {
    asking_port_ = false;
    if (status.ok()) {
      port_ = reply.port;
    } else {
      attempted_at_ = runtime().env.now();
      strike(kStrikesToBeDown, "the peer has no TCP transport");
    }
    advanceSoon();
  });
}

void TcpLane::connect() {
  attempted_at_ = runtime().env.now();
  Connection::Owner& owner = *this;
  const Address address{peer().ref()->address.host, *port_};
  connections_.push_back(std::make_unique<Connection>(*this, owner, address));
}

void TcpLane::onJoined() {
  down_ = false;
  setPathUp();
  advanceSoon();
}

void TcpLane::onAnswered(Duration latency) {
  strikes_ = 0;
  rest_.reset();
  if (latency < patience() / 8) patience_.shrink();
  if (down_) onJoined();
  if (hasWaitingWork()) advanceSoon();
}

void TcpLane::onFault(Connection& connection, std::string why, bool stalled) {
  // A stall is the path's, and the rest of the pool would only repeat it.
  closeIf([&](const Carrier& other) { return stalled || &other == &connection; }, why);
  if (stalled) patience_.grow();
  strike(stalled ? kStrikesToBeDown : 1, why);
}

void TcpLane::strike(int count, const std::string& why) {
  strikes_ = std::min(strikes_ + count, kStrikesToBeDown);
  rest_.grow();
  if (strikes_ < kStrikesToBeDown || !connections_.empty()) return;
  down_ = true;
  setPathDown({FailureReason::kUnreachable, why});
}

void TcpLane::closeIf(const CarrierTest& test, const std::string& why) {
  for (auto& connection : connections_) {
    if (test(*connection)) retire(std::move(connection), why);
  }
  std::erase(connections_, nullptr);
}

void TcpLane::onSessionClosed() {
  port_.reset();
  asking_port_ = false;
  closeIf([](const Carrier&) { return true; }, "the session ended");
}

void TcpLane::onConnectionClosed(const ConnectionClosed& notice) {
  for (const auto& connection : connections_) {
    if (connection->id == notice.connection) connection->known_to_target = false;
  }
  closeIf([&notice](const Carrier& carrier) { return carrier.id == notice.connection; },
          notice.why);
}

}  // namespace moonquake::tcp
