#include "engine/transports/common/attempt_mover.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "engine/transports/common/peer_channel.h"

namespace moonquake {
namespace {

/// An attempt's patience is this fraction of its time, so that it can try several paths.
constexpr int kPatienceDivisor = 16;

bool mayMove(const Attempt& attempt) { return attempt.route.fallbacks != 0 && !attempt.isStep(); }

}  // namespace

AttemptMover::AttemptMover(PeerChannel& channel, Executor& executor)
    : channel_(channel), timer_(executor.makeTimer([this] { channel_.advance(); })) {}

Duration AttemptMover::patienceOf(const Attempt& attempt) const {
  const EngineSettings& settings = channel_.runtime().settings;
  const Duration share = (attempt.route.deadline - attempt.route.started) / kPatienceDivisor;
  // A move may close a connection, which a delay far below a QP's timeout does not justify.
  return std::max(std::min(share, settings.control_timeout / 4), settings.rdma.watchdog / 4);
}

void AttemptMover::onAdded(Attempt& attempt, std::uint64_t bytes) {
  if (mayMove(attempt)) {
    if ((state_.down || state_.silent || proved_slow_) && bytes == attempt.length()) {
      const TimePoint now = channel_.runtime().env.now();
      Paths paths{now, {channel_.forecast(now), queued_bytes_, false, now < slow_until_}};
      if (judge({&attempt, 0, bytes, 0}, paths)) return;
    }
    watch(attempt);
    scheduleReview(attempt.route.started + least_patience_);
  }
  queued_bytes_ += bytes;
}

void AttemptMover::onSent(std::uint64_t bytes) {
  queued_bytes_ -= std::min(queued_bytes_, bytes);
  sent_ = true;
}

void AttemptMover::watch(const Attempt& attempt) {
  alternatives_ |= attempt.route.alternatives;
  any_prefers_another_ = any_prefers_another_ || attempt.route.preferred != 0;
  if (const Duration patience = patienceOf(attempt); patience <= least_patience_) {
    least_patience_ = patience;
    least_patience_until_ = attempt.route.deadline;
  }
}

void AttemptMover::scheduleReview(TimePoint due) {
  if (due < review_due_) timer_->arm(review_due_ = due);
}

void AttemptMover::update() {
  const TimePoint now = channel_.runtime().env.now();
  if (std::exchange(sent_, false)) last_sent_at_ = now;
  if (!channel_.hasWaitingWork()) queued_bytes_ = 0;
  proved_slow_ = now < slow_until_;

  PathForecast forecast = channel_.forecast(now);
  const State state{static_cast<bool>(forecast.down), forecast.silent(), forecast.measured(),
                    forecast.connected};
  if (std::exchange(state_, state) != state) {
    channel_.peer().ref()->setDown(channel_.type(), state.down);
    channel_.peer().notifyTransports();
  }

  const bool due = now >= review_due_;
  if (due) review_due_ = TimePoint::max();
  if (!(std::exchange(review_requested_, false) || due) || least_patience_ == Duration::max())
    return;
  Paths paths{now, {std::move(forecast), 0, false, proved_slow_}};
  if (channel_.idle() || now > least_patience_until_ || anyMayMove(paths)) review(paths);
  if (least_patience_ != Duration::max()) scheduleReview(now + least_patience_);
}

bool AttemptMover::anyMayMove(Paths& paths) {
  if (state_.down || state_.silent || any_prefers_another_) return true;
  return state_.measured && std::ranges::any_of(kTransportTypes, [&](TransportType type) {
           const PathLoad* other =
               (alternatives_ & maskOf(type)) != 0 ? otherPath(type, paths) : nullptr;
           return other != nullptr && mayCrawl(paths.own.forecast, other->forecast);
         });
}

void AttemptMover::review(Paths& paths) {
  alternatives_ = 0;
  any_prefers_another_ = false;
  least_patience_ = Duration::max();
  for (const Remainder& remainder : remainders()) {
    const bool movable =
        mayMove(*remainder.attempt) && paths.now < remainder.attempt->route.deadline;
    if (movable && judge(remainder, paths)) continue;
    if (movable) watch(*remainder.attempt);
    paths.own.queued_bytes += remainder.queued_bytes;
  }
  queued_bytes_ = paths.own.queued_bytes;
}

std::vector<AttemptMover::Remainder> AttemptMover::remainders() {
  std::vector<Remainder> all;
  std::unordered_map<const Attempt*, std::size_t> indexes;
  channel_.forEachSlice([&](const Slice& slice, bool in_flight) {
    if (!slice.attempt->active()) return;
    const auto [index, is_new] = indexes.try_emplace(slice.attempt.get(), all.size());
    Remainder& remainder =
        is_new ? all.emplace_back(Remainder{slice.attempt.get()}) : all[index->second];
    remainder.first_offset = std::min(remainder.first_offset, slice.offset);
    (in_flight ? remainder.in_flight_bytes : remainder.queued_bytes) += slice.length;
  });
  return all;
}

bool AttemptMover::judge(const Remainder& remainder, Paths& paths) {
  if (paths.own.forecast.down) return leaveDownPath(remainder, paths);
  // Without a session no transport can send, so no forecast says anything about them.
  if (!channel_.peer().hasSession()) return false;
  const Attempt& attempt = *remainder.attempt;
  const TaskRoute& route = attempt.route;
  const MoveCandidate candidate{.unsent_bytes = remainder.queued_bytes,
                                .unfinished_bytes = attempt.length() - remainder.first_offset,
                                .in_flight = remainder.in_flight_bytes > 0,
                                .waited = paths.now - route.started,
                                .remaining = route.deadline - paths.now,
                                .patience = patienceOf(attempt),
                                .moves = route.moves};
  for (const TransportType type : channel_.runtime().settings.transport_order) {
    PathLoad* other = (route.alternatives & maskOf(type)) != 0 ? otherPath(type, paths) : nullptr;
    if (other == nullptr) continue;
    const bool preferred = (route.preferred & maskOf(type)) != 0;
    const MoveVerdict verdict = judgeMove(candidate, paths.own, *other, preferred);
    if (verdict == MoveVerdict::kPrepare) prepare(type, paths.now);
    if (verdict != MoveVerdict::kMove) continue;

    // A trial gets enough bytes to measure the path, and the other attempts await its result.
    other->queued_bytes += candidate.unfinished_bytes;
    other->idle = other->idle && other->queued_bytes < channel_.runtime().settings.tcp.slice_bytes;
    const bool silent = paths.own.forecast.silent();
    if (!silent && !preferred) markSlow(candidate.patience, paths.now);
    channel_.directory_->driveBatch(route.batch);
    // Draining spares the connection, but must leave the other path time to meet the deadline.
    const Duration drain = std::min(candidate.patience, candidate.remaining / 2);
    handOver(remainder, type,
             {FailureReason::kUnreachable, fmt::format("{} would be sooner", toString(type))},
             silent ? paths.now : paths.now + drain);
    return true;
  }
  return false;
}

bool AttemptMover::leaveDownPath(const Remainder& remainder, const Paths& paths) {
  const Attempt& attempt = *remainder.attempt;
  // This path may only be marked down, so it gets its chance before one that has failed the task.
  const bool had_its_chance = paths.now - attempt.route.started >= patienceOf(attempt);
  const TransportMask exits =
      attempt.route.fallbacks & (had_its_chance ? ~TransportMask{0} : ~attempt.route.failed_on);
  if (!channel_.peer().ref()->anyPathUp(exits)) {
    for (const TransportType type : kTransportTypes) {
      if ((attempt.route.alternatives & maskOf(type)) != 0) prepare(type, paths.now);
    }
    return false;
  }
  TaskFailure cause = paths.own.forecast.down;
  cause.reason = FailureReason::kUnreachable;
  handOver(remainder, UNSPEC, cause, paths.now);
  return true;
}

void AttemptMover::handOver(const Remainder& remainder, TransportType to, const TaskFailure& cause,
                            TimePoint drain_until) {
  Attempt& attempt = *remainder.attempt;
  // A slice that another channel holds could lie before the first one here.
  const bool all_found =
      attempt.status().transferred_bytes + remainder.queued_bytes + remainder.in_flight_bytes ==
      attempt.length();
  attempt.handover = Handover{to, all_found ? remainder.first_offset : 0};
  attempt.drain_until = drain_until;
  channel_.failAttempt(attempt, cause);
  channel_.scheduleAdvance();
}

// Once this ends, new attempts load the path again, and so show whether it has recovered.
void AttemptMover::markSlow(Duration patience, TimePoint now) {
  if (now < slow_until_) return;
  const Duration longest = 2 * channel_.runtime().settings.control_timeout;
  if (now > slow_until_ + longest) slow_backoff_ = Duration(0);
  slow_backoff_ = std::min(2 * std::max(slow_backoff_, patience), longest);
  slow_until_ = now + slow_backoff_;
  proved_slow_ = true;
}

PathLoad* AttemptMover::otherPath(TransportType type, Paths& paths) {
  std::optional<PathLoad>& load = paths.others.at(type);
  if (!load) {
    PeerChannel* other = channel_.sibling(type);
    if (other == nullptr) return nullptr;
    load = other->mover_.loadForOthers(paths.now);
  }
  return &*load;
}

PathLoad AttemptMover::loadForOthers(TimePoint now) {
  PathLoad load{channel_.forecast(now), queued_bytes_, channel_.idle(), now < slow_until_};
  // An old rate would keep work away for ever from a path that has since recovered.
  if (load.idle && !load.proved_slow &&
      now > last_sent_at_ + channel_.runtime().settings.control_timeout) {
    load.forecast.bytes_per_second = 0;
    load.forecast.delay = Duration(0);
  }
  return load;
}

void AttemptMover::prepare(TransportType type, TimePoint now) {
  PeerChannel* other = channel_.sibling(type);
  if (other == nullptr) return;
  if (!other->mover_.wanted(now)) other->scheduleAdvance();
  other->mover_.wanted_until_ = now + channel_.runtime().settings.control_timeout;
}

}  // namespace moonquake
