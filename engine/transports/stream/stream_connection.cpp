#include "engine/transports/stream/stream_connection.h"

#include <algorithm>
#include <cerrno>

#include "engine/util/text/quantity.h"

namespace moonquake::stream {
namespace {

// The kernel retransmits by itself, and a new connection would only add to a congested path. So a
// silent one is replaced as late as the `recovery` promise allows, which a long backoff of the
// kernel's would break.
constexpr Duration kStallTimeout = 2 * PathHealth::kMaxTimeout;

TaskFailure failureOf(MessageOp response) {
  switch (response) {
    case MessageOp::kStale:
      return unregisteredByPeerFailure();
    case MessageOp::kOutOfRange:
      return refusedByPeerFailure(FailureReason::kOutOfRange);
    case MessageOp::kDenied:
      return refusedByPeerFailure(FailureReason::kDenied);
    default:
      return {};
  }
}

}  // namespace

StreamConnection::StreamConnection(PeerChannel& channel, StreamConnection::Delegate& delegate,
                                   PathHealth& health, std::uint64_t connection_id,
                                   std::unique_ptr<Stream> stream, std::string join)
    : DataConnection(connection_id),
      channel_(channel),
      delegate_(delegate),
      health_(health),
      must_join_(!join.empty()),
      stream_(channel.runtime().env, channel.runtime().network, std::move(stream), *this,
              std::move(join)),
      watchdog_(channel.runtime().network.makeTimer([this] { checkWatchdog(); })) {
  recordProgress(now());
  channel_.emit(EventType::kConnectStarted);
  channel_.emit(EventType::kHandshakeSent);
}

StreamConnection::~StreamConnection() {
  for (const SentRequest& request : sent_) health_.onAbandoned(request.work, now());
}

bool StreamConnection::canAcceptSlice() const {
  return joined() && extents_in_flight_ + kMaxExtentsPerRequest <= kMaxOutstandingExtents;
}

void StreamConnection::appendSlice(const Slice& slice, TimePoint time) {
  const TaskRoute& route = slice.attempt->route;
  MessageHeader request{MessageOp::kRead, static_cast<std::uint32_t>(slice.length),
                        route.remote_region, slice.remote()};
  if (slice.isWrite()) {
    const TargetClockEstimate& clock = channel_.peer().clock();
    request.op = clock.tooOldFor(route.deadline, time) ? MessageOp::kReadClock : MessageOp::kWrite;
    request.time = clock.expiryFor(route.deadline);
  }
  SentRequest& sent = sent_.emplace_back(SentRequest{.work = health_.onSent(slice.length, time)});
  if (request.op != MessageOp::kReadClock && slice.front().length < slice.length)
    queueExtents(slice, sent.extents);
  sent.end_offset = stream_.queue(request);
  if (request.op == MessageOp::kWrite) {
    slice.forEachExtent([&](const Extent& extent) {
      sent.end_offset = stream_.append({extent.local, extent.length});
    });
  }
  bytes_in_flight_ += slice.length;
  extents_in_flight_ += sent.extentCount();
  if (sent_.size() == 1) recordProgress(time);
}

void StreamConnection::queueExtents(const Slice& slice, std::vector<AddressRange>& extents) {
  extents.reserve(std::min(slice.attempt->extents().size() - slice.extent, kMaxExtentsPerRequest));
  slice.forEachExtent(
      [&](const Extent& extent) { extents.push_back({extent.remote, extent.length}); });
  const std::span bytes = std::as_bytes(std::span(extents));
  stream_.queue({MessageOp::kExtents, static_cast<std::uint32_t>(bytes.size())}, bytes);
}

bool StreamConnection::onHeader(const MessageHeader& response) {
  if (!joined()) return handleHandshake(response);
  if (response.op == MessageOp::kControl) return control_path_.onHeader(response);
  // A response to a request that is still being sent would end an attempt whose buffer the stream
  // is still reading.
  if (sent_.empty() || stream_.sentBytes() < sent_.front().end_offset) return false;
  const Slice& slice = in_flight.front();
  if (response.length != slice.length || response.address != slice.remote()) return false;
  if (response.op != MessageOp::kDone)
    return failureOf(response.op) || (response.op == MessageOp::kExpired && slice.isWrite());
  if (!slice.isWrite()) {
    slice.forEachExtent(
        [this](const Extent& extent) { stream_.receiveInto({extent.local, extent.length}); });
  }
  return true;
}

bool StreamConnection::handleHandshake(const MessageHeader& response) {
  const std::optional<SessionKeys>& keys = channel_.peer().session().sessionKeys();
  if (!keys || !must_join_) return response.op == MessageOp::kJoined;
  if (challenge_) {
    return response.op == MessageOp::kJoined &&
           keys->verifyProof(wordOf(response), SessionSide::kTarget, id, *challenge_);
  }
  if (response.op != MessageOp::kChallenge) return false;
  challenge_ = wordOf(response);
  stream_.appendHandshake(encodeFrame(
      JoinProof::kType, 0, JoinProof{keys->proof(SessionSide::kInitiator, id, *challenge_)}));
  return true;
}

void StreamConnection::onMessage(const MessageHeader& response) {
  if (response.op == MessageOp::kChallenge) return;
  if (response.op == MessageOp::kControl) {
    control_bytes_ += sizeof response + response.length;
    return control_path_.onMessage();
  }
  channel_.peer().clock().recordReading(response.time, stream_.readAt());
  if (!std::exchange(known_to_target, true)) {
    channel_.emit(EventType::kConnected);
    channel_.peer().session().stream().addPath(control_path_);
    return delegate_.onJoined();
  }
  Slice slice = std::move(in_flight.front());
  if (response.op == MessageOp::kDone) {
    health_.onCompleted(sent_.front().work, stream_.readAt());
  } else {
    // Its payload may never have been sent, so it says nothing about the rate.
    health_.onAbandoned(sent_.front().work, stream_.readAt());
    health_.onProgress(stream_.readAt());
  }
  extents_in_flight_ -= sent_.front().extentCount();
  in_flight.pop_front();
  sent_.pop_front();
  bytes_in_flight_ -= slice.length;
  if (const TaskFailure failure = failureOf(response.op)) {
    channel_.failAttempt(*slice.attempt, failure);
    slice.attempt->onSliceReturned();
  } else if (response.op == MessageOp::kExpired) {
    // An expiry is conservative, so the task may have time left, and this response has a newer
    // reading of the target's clock.
    channel_.requeue(std::move(slice));
  } else {
    slice.complete();
  }
  recordProgress(stream_.readAt());
  if (channel_.hasWaitingWork() || std::exchange(was_quiet_, false)) channel_.scheduleAdvance();
}

void StreamConnection::onStreamError(int error, const std::string& why) {
  if (error == EPROTO) channel_.emit(EventType::kMessageRejected, -1, why);
  if (error == EPIPE || error == ECONNRESET) channel_.peer().onDataConnectionClosedByPeer();
  delegate_.onError(*this, why, false);
}

/// A socket accepts bytes whether or not the peer is alive, so of the bytes sent only the oldest
/// request's count as progress.
std::uint64_t StreamConnection::progressBytes() const {
  const std::uint64_t sent =
      sent_.empty() ? 0 : std::min(stream_.sentBytes(), sent_.front().end_offset);
  return stream_.receivedBytes() - control_bytes_ + sent;
}

void StreamConnection::recordProgress(TimePoint time) {
  last_progress_ = progressBytes();
  last_progress_at_ = time;
  // Progress is only sampled, so the watchdog checks several times within each timeout.
  if (!std::exchange(watchdog_armed_, true)) {
    watchdog_->arm(last_progress_at_ + health_.softTimeout() / 4);
  }
}

void StreamConnection::checkWatchdog() {
  // If this process was the one that stalled, the responses are already in the socket.
  const LifetimeGuard::WeakRef self = lifetime_.weakRef();
  const TimePoint polled_at = now();
  stream_.service();
  if (!self.alive()) return;

  watchdog_armed_ = joined() ? !in_flight.empty() : true;
  if (!watchdog_armed_) return;
  if (progressBytes() != last_progress_) {
    recordProgress(now());
    // A socket's buffer takes a request at once, which says nothing about the path.
    if (send_blocked_ || stream_.midPayload()) health_.onProgress(last_progress_at_);
  }
  send_blocked_ = !sent_.empty() && stream_.sentBytes() < sent_.front().end_offset;
  if (polled_at >= last_progress_at_ + kStallTimeout)
    return delegate_.onError(*this, "no progress in " + text::formatDuration(kStallTimeout), true);
  watchdog_->arm(now() + health_.softTimeout() / 4);
  was_quiet_ = true;
  channel_.scheduleAdvance();
}

}  // namespace moonquake::stream
