#include "engine/transports/tcp/tcp_connection.h"

#include <algorithm>
#include <cerrno>

#include "engine/util/text/quantity.h"

namespace moonquake::tcp {
namespace {

constexpr std::uint64_t kMaxBytesInFlight = 8 << 20;

Failure failureOf(Op answer) {
  switch (answer) {
    case Op::kStale:
      return withdrawnByPeerFailure();
    case Op::kOutOfRange:
      return refusedByPeerFailure(FailureReason::kOutOfRange);
    case Op::kDenied:
      return refusedByPeerFailure(FailureReason::kDenied);
    default:
      return {};
  }
}

}  // namespace

Connection::Connection(Lane& lane, Connection::Owner& owner, const Address& address)
    : Carrier(lane.peer().newConnectionId()),
      lane_(lane),
      owner_(owner),
      pipe_(lane.runtime().env, lane.runtime().network,
            lane.runtime().network.connect(address, Purpose::kData), *this,
            encodeFrame(Join::kType, 0, Join{lane.peer().token(), id})),
      watchdog_(lane.runtime().network.makeTimer([this] { checkProgress(); })) {
  noteProgress(now());
  lane_.emit(EventType::kConnectStarted);
  lane_.emit(EventType::kHandshakeSent);
}

bool Connection::hasRoom() const {
  return joined() && in_flight.size() < kMaxUnanswered && bytes_in_flight_ < kMaxBytesInFlight;
}

void Connection::queue(const Slice& slice, TimePoint time) {
  const Route& route = slice.job->route;
  Header request{Op::kRead, static_cast<std::uint32_t>(slice.length), route.remote_region,
                 slice.remote()};
  if (slice.writes()) {
    const TargetClock& clock = lane_.peer().clock();
    request.op = clock.tooOldFor(route.deadline, time) ? Op::kAskTime : Op::kWrite;
    request.time = clock.expiryFor(route.deadline);
  }
  const std::uint64_t end =
      pipe_.queue(request, {slice.local(), request.op == Op::kWrite ? slice.length : 0});
  sent_.push_back({end, time});
  bytes_in_flight_ += slice.length;
  if (sent_.size() == 1) noteProgress(time);
}

std::optional<Pipe::Landing> Connection::onHeader(const Header& answer) {
  if (!joined()) return hearGreeting(answer) ? std::optional(Pipe::Landing{}) : std::nullopt;
  // An answer to what we are still sending would end a job whose buffer the pipe still reads.
  if (sent_.empty() || pipe_.sentBytes() < sent_.front().end) return std::nullopt;
  const Slice& slice = in_flight.front();
  if (answer.length != slice.length || answer.address != slice.remote()) return std::nullopt;
  if (failureOf(answer.op) || (answer.op == Op::kExpired && slice.writes())) return Pipe::Landing{};
  if (answer.op != Op::kDone) return std::nullopt;
  return slice.writes() ? Pipe::Landing{} : Pipe::Landing{slice.local(), slice.length};
}

bool Connection::hearGreeting(const Header& answer) {
  const std::optional<Seal>& seal = lane_.peer().session().seal();
  if (!seal) return answer.op == Op::kJoined;
  if (challenge_) {
    return answer.op == Op::kJoined &&
           seal->accepts(wordOf(answer), Side::kTarget, id, *challenge_);
  }
  if (answer.op != Op::kChallenge) return false;
  challenge_ = wordOf(answer);
  pipe_.greet(encodeFrame(Proof::kType, 0, Proof{seal->proof(Side::kInitiator, id, *challenge_)}));
  return true;
}

void Connection::onMessage(const Header& answer) {
  if (answer.op == Op::kChallenge) return;
  lane_.peer().clock().note(answer.time, pipe_.readAt());
  if (!std::exchange(known_to_target, true)) {
    lane_.emit(EventType::kConnected);
    return owner_.onJoined();
  }
  Slice slice = std::move(in_flight.front());
  const TimePoint sent_at = sent_.front().at;
  in_flight.pop_front();
  sent_.pop_front();
  bytes_in_flight_ -= slice.length;
  if (const Failure failure = failureOf(answer.op)) {
    lane_.doom(*slice.job, failure);
    slice.job->sliceReturned();
  } else if (answer.op == Op::kExpired) {
    // An expiry errs early, so the task may have time left, and this answer has a newer reading.
    lane_.requeue(std::move(slice));
  } else {
    slice.job->sliceLanded(slice.length);
  }
  noteProgress(pipe_.readAt());
  owner_.onAnswered(last_progress_at_ - sent_at);
}

void Connection::onBroken(int error, const std::string& why) {
  if (error == EPROTO) lane_.emit(EventType::kMessageRejected, -1, why);
  if (error == EPIPE || error == ECONNRESET) lane_.peer().onClosedByPeer();
  owner_.onFault(*this, why, false);
}

/// A socket takes bytes whether or not the peer is there, so only the oldest request's bytes count.
std::uint64_t Connection::progress() const {
  const std::uint64_t sent = sent_.empty() ? 0 : std::min(pipe_.sentBytes(), sent_.front().end);
  return pipe_.receivedBytes() + sent;
}

void Connection::noteProgress(TimePoint time) {
  last_progress_ = progress();
  last_progress_at_ = time;
  // Bytes move unseen between two looks, so it looks several times in each span of patience.
  if (!std::exchange(watchdog_armed_, true)) {
    watchdog_->arm(last_progress_at_ + owner_.patience() / 4);
  }
}

void Connection::checkProgress() {
  // If it is this process that stalled, the answers are already waiting.
  const Lifetime::Witness self = lifetime_.witness();
  const TimePoint looked = now();
  pipe_.service();
  if (!self.alive()) return;

  watchdog_armed_ = joined() ? !in_flight.empty() : true;
  if (!watchdog_armed_) return;
  if (progress() != last_progress_) noteProgress(now());
  const Duration patience = owner_.patience();
  if (looked < last_progress_at_ + patience) return watchdog_->arm(now() + patience / 4);
  owner_.onFault(*this, "no progress in " + text::formatDuration(patience), true);
}

}  // namespace moonquake::tcp
