#include "engine/transports/stream/stream_channel.h"

#include <algorithm>

#include "engine/util/text/quantity.h"

namespace moonquake::stream {
namespace {

// This is longer than Linux's minimum retransmission timeout of 200 ms.
constexpr Duration kMinTimeout = std::chrono::milliseconds(250);
// This is about the kernel's own initial window. Only a response shows that a write is getting
// through, so on a slow path slices must be small.
constexpr std::uint64_t kMinSliceBytes = 16 << 10;
// Another connection pays off only when each existing one has this many bytes in flight.
constexpr std::uint64_t kBusyBytes = 256 << 10;

}  // namespace

StreamChannel::StreamChannel(const EngineRuntime& runtime, Peer& peer, TransportType type,
                             std::size_t max_connections)
    : PeerChannel(runtime, peer, type),
      max_connections_(max_connections),
      min_slice_bytes_(std::min<std::uint64_t>(kMinSliceBytes, runtime.settings.tcp.slice_bytes)),
      health_(kMinTimeout, min_slice_bytes_),
      timer_(runtime.network.makeTimer([this] { advance(); })) {
  // A reset says little about the path, and a new connection is cheap.
  health_.setMinBackoff(kMinTimeout / 256);
}

PathForecast StreamChannel::forecast(TimePoint now) const {
  PathForecast forecast{.connected = anyJoined()};
  const Duration silent_for = silence(now);
  if (health_.measured()) {
    forecast.delay = health_.timeToFinish(0, now) - health_.silence(now);
    forecast.bytes_per_second = health_.bytesPerSecond();
  }
  // A task with a short deadline cannot wait for the kernel to retransmit.
  if (silent_for > std::max(kMinTimeout / 16, 4 * health_.latency())) forecast.silence = silent_for;
  // Silence alone closes no connection, so work that has no other path loses nothing by this.
  forecast.down = repeatedFailure();
  if (!forecast.down && silent_for > health_.hardTimeout()) {
    forecast.down = {FailureReason::kUnreachable,
                     "no progress in " + text::formatDuration(health_.hardTimeout())};
  }
  return forecast;
}

TaskFailure StreamChannel::repeatedFailure() const {
  return health_.down() ? TaskFailure{FailureReason::kUnreachable, last_failure_} : TaskFailure{};
}

bool StreamChannel::anyJoined() const {
  return std::ranges::any_of(connections_, &StreamConnection::joined);
}

Duration StreamChannel::silence(TimePoint now) const {
  return std::max(health_.silence(now), now - connecting_since_.value_or(now));
}

void StreamChannel::driveConnections() {
  const TimePoint now = runtime().env.now();
  sendSlices(now);
  if (!needsConnection(now)) return;
  if (const TimePoint due = health_.nextConnectTime(true); now < due) return timer_->arm(due);
  if (connections_.empty()) {
    health_.onConnecting(now);
    if (!connecting_since_) connecting_since_ = now;
  }
  connect();
}

void StreamChannel::addConnection(std::uint64_t id, std::unique_ptr<Stream> stream,
                                  std::string join) {
  StreamConnection::Delegate& delegate = *this;
  connections_.push_back(std::make_unique<StreamConnection>(*this, delegate, health_, id,
                                                            std::move(stream), std::move(join)));
}

void StreamChannel::sendSlices(TimePoint now) {
  // Two slices to a window keep the path busy while a response is on its way.
  const std::uint64_t slice_bytes = std::clamp<std::uint64_t>(
      health_.window() / 2, min_slice_bytes_, runtime().settings.tcp.slice_bytes);
  while (const Slice* slice = health_.windowOpen() ? nextSlice() : nullptr) {
    StreamConnection* least_loaded = nullptr;
    for (const auto& connection : connections_) {
      if (!connection->canAcceptSlice()) continue;
      if (least_loaded == nullptr || connection->bytesInFlight() < least_loaded->bytesInFlight()) {
        least_loaded = connection.get();
      }
    }
    if (least_loaded == nullptr) break;
    if (slice->isWrite() && now >= slice->attempt->route.deadline) {
      abort(*slice->attempt, timeoutFailure());
    } else {
      least_loaded->appendSlice(takeSlice(*least_loaded, slice_bytes, kMaxExtentsPerRequest), now);
    }
  }
  for (const auto& connection : connections_) connection->flush();
}

bool StreamChannel::needsConnection(TimePoint now) const {
  if (awaits_reply_) return false;
  // A path that is in doubt reconnects even without demand, because work that has left it would
  // never ask for it.
  if (connections_.empty())
    return hasWaitingWork() || wanted(now) || health_.failed() || silence(now) > kMinTimeout / 16;
  return connections_.size() < max_connections_ &&
         std::ranges::all_of(
             connections_,
             [](const auto& connection) { return connection->bytesInFlight() >= kBusyBytes; });
}

void StreamChannel::onJoined() {
  const TimePoint now = runtime().env.now();
  connecting_since_.reset();
  health_.setRoundTrip(peer().roundTrip());
  health_.onReady(now);
  health_.onProgress(now);
  scheduleAdvance();
}

void StreamChannel::onError(StreamConnection& connection, std::string why, bool stalled) {
  closeIf([&](const DataConnection& other) { return &other == &connection; }, why);
  // While another connection works, so does the path.
  if (!anyJoined()) recordFailure(why, stalled);
}

void StreamChannel::recordFailure(const std::string& why, bool timed_out) {
  last_failure_ = why;
  health_.onFailure(runtime().env.now(), timed_out);
  scheduleAdvance();
}

void StreamChannel::closeIf(const ConnectionPredicate& predicate, const std::string& why) {
  for (auto& connection : connections_) {
    if (predicate(*connection)) closeAndRequeue(std::move(connection), why);
  }
  std::erase(connections_, nullptr);
}

void StreamChannel::abandonIf(const ConnectionPredicate& predicate, const std::string& why) {
  const bool silent = forecast(runtime().env.now()).silent() && anyJoined();
  closeIf(predicate, why);
  if (silent && !anyJoined()) recordFailure(why);
}

void StreamChannel::onSessionClosed() {
  connecting_since_.reset();
  awaits_reply_ = false;
  closeIf([](const DataConnection&) { return true; }, "the session ended");
}

void StreamChannel::onConnectionClosed(const ConnectionClosedNotice& notice) {
  for (const auto& connection : connections_) {
    if (connection->id == notice.connection) connection->known_to_target = false;
  }
  closeIf([&notice](const DataConnection& other) { return other.id == notice.connection; },
          notice.why);
}

}  // namespace moonquake::stream
