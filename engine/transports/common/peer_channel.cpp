#include "engine/transports/common/peer_channel.h"

#include <algorithm>

namespace moonquake {
namespace {

// How long a doomed job's slices may take to finish before their connection is closed under them.
// On a healthy path they do, so a cancel costs the other jobs nothing.
constexpr Duration kDrainTime = std::chrono::milliseconds(10);
constexpr Duration kPostponeFor = std::chrono::milliseconds(20);

}  // namespace

Lane::Lane(const Runtime& runtime, Peer& peer, TransportType type)
    : runtime_(runtime),
      peer_(peer),
      type_(type),
      drain_timer_(runtime.network.makeTimer([this] {
        drain_timer_armed_ = false;
        closeCarriersOf([](const Job& job) { return job.draining(); },
                        {FailureReason::kCanceled, "a stopped task did not drain"});
      })),
      postpone_timer_(runtime.network.makeTimer([this] {
        postpone_timer_armed_ = false;
        resumePostponed();
      })),
      advance_(runtime.network, [this] { advance(); }) {}

void Lane::emit(EventType event, int nic, std::string_view detail) const {
  runtime_.reporter.emit(
      {.type = event, .peer = peer_.name(), .transport = type_, .nic = nic, .detail = detail});
}

void Lane::add(const std::shared_ptr<Job>& job) {
  judge(*job);
  if (!job->wanted()) return;
  queue_.add(job);
  onAdded(*job);
}

void Lane::doom(Job& job, const Failure& cause) {
  job.doom(cause);
  review_due_ = true;
  if (job.draining() && !std::exchange(drain_timer_armed_, true)) {
    drain_timer_->arm(runtime_.env.now() + kDrainTime);
  }
}

void Lane::judge(Job& job) {
  if (peer_.hasSession()) {
    if (const Failure failure = checkIdentity(job.route.identity, peer_.identity())) {
      return doom(job, failure);
    }
  }
  if (path_down_ && peer_.ref()->anyPathUp(job.route.fallbacks)) doom(job, path_down_);
}

void Lane::advance() {
  if (review_due_) {
    queue_.review([this](Job& job) { judge(job); });
    review_due_ = false;
  }
  if (peer_.hasSession()) return pump();
  if (hasWaitingWork()) peer_.needSession();
}

void Lane::onPeerChanged() {
  review_due_ = true;
  advanceSoon();
}

const Slice& Lane::load(Carrier& carrier, std::uint64_t max_bytes) {
  const Slice& slice = carrier.in_flight.emplace_back(queue_.take(max_bytes));
  if (slice.job->sliceSent() && runtime_.reporter.followsTasks()) {
    runtime_.reporter.emit(slice.job->route.startEvent(type_, carrier.nic));
  }
  return slice;
}

void Lane::resumePostponed() {
  queue_.takeBack();
  advanceSoon();
}

void Lane::postpone() {
  queue_.setAside();
  if (!std::exchange(postpone_timer_armed_, true))
    postpone_timer_->arm(runtime_.env.now() + kPostponeFor);
}

void Lane::retire(std::unique_ptr<Carrier> carrier, const std::string& why) {
  emit(EventType::kConnectionClosed, carrier->nic, why);
  std::deque<Slice> slices = std::exchange(carrier->in_flight, {});
  const std::uint64_t id = carrier->id;
  const bool known_to_target = carrier->known_to_target;

  // In this order: a job may end as its last slice comes back, and by then the local buffer must be
  // quiet and the fence owed.
  RetryStop retry = carrier->stop();
  carrier.reset();
  if (known_to_target) {
    peer_.closeConnection(id, type_, std::ranges::any_of(slices, &Slice::writes));
  }
  if (retry && !slices.empty()) return holdUntilStopped(std::move(slices), std::move(retry));
  requeue(std::move(slices));
}

void Lane::requeue(std::deque<Slice> slices) {
  for (; !slices.empty(); slices.pop_back()) queue_.giveBack(std::move(slices.back()));
  advanceSoon();
}

void Lane::holdUntilStopped(std::deque<Slice> slices, RetryStop retry) {
  StuckConnections::Connection stuck{.transport = type_, .retry = std::move(retry)};
  for (const Slice& slice : slices) stuck.regions.insert(slice.job->route.local_region);
  const auto held = held_.insert(held_.end(), slices);
  stuck.on_stopped = [this, lane = held_lifetime_.witness(), held, slices = std::move(slices)] {
    if (lane.alive()) {
      held_.erase(held);
      review_due_ = true;  // The peer may have changed meanwhile.
      return requeue(slices);
    }
    for (const Slice& slice : slices) {
      slice.job->doom(shutDownFailure());
      slice.job->sliceReturned();
    }
  };
  runtime_.stuck.add(std::move(stuck));
  advanceSoon();
}

void Lane::closeCarriersOf(const std::function<bool(const Job&)>& test, const Failure& cause) {
  closeIf(
      [&](const Carrier& carrier) {
        bool carries = false;
        for (const Slice& slice : carrier.in_flight) {
          if (!test(*slice.job)) continue;
          slice.job->doom(cause);
          carries = true;
        }
        return carries;
      },
      cause.detail);
}

void Lane::withdraw(std::uint64_t region) {
  recall([region](const Job& job) { return job.route.local_region == region; },
         unregisteredFailure());
}

void Lane::recall(const std::function<bool(const Job&)>& test, const Failure& cause) {
  closeCarriersOf(test, cause);
  for (const std::deque<Slice>& slices : held_) {
    for (const Slice& slice : slices) {
      if (test(*slice.job)) slice.job->doom(cause);
    }
  }
  queue_.review([&](Job& job) {
    if (test(job)) job.doom(cause);
  });
}

void Lane::abandon(const Failure& cause) {
  closeIf([](const Carrier&) { return true; }, cause.detail);
  failWaiting(cause);
  setPathUp();
}

void Lane::failWaiting(const Failure& failure) {
  queue_.review([&failure](Job& job) { job.doom(failure); });
}

void Lane::doomWaitingFor(std::uint64_t remote_region, const Failure& cause) {
  queue_.review([&](Job& job) {
    if (job.route.remote_region == remote_region) doom(job, cause);
  });
}

void Lane::setPathDown(const Failure& cause) {
  path_down_ = cause;
  path_down_.reason = FailureReason::kUnreachable;
  peer_.setPathDown(type_, true);
}

void Lane::setPathUp() {
  path_down_.reason = FailureReason::kNone;
  peer_.setPathDown(type_, false);
}

}  // namespace moonquake
