#include "engine/control/retried_calls.h"

namespace moonquake {
namespace {

// The limit is one call for each task, plus this many for describe calls and standalone
// notifications.
constexpr std::size_t kExtraCalls = 1024;

TaskFailure failureIfRefused(const Status& status) {
  return failureUnless(status, FailureReason::kRefused);
}

}  // namespace

RetriedCalls::RetriedCalls(const EngineRuntime& runtime, std::uint64_t& call_counter)
    : runtime_(runtime),
      call_counter_(call_counter),
      timer_(runtime.network.makeTimer([this] { expireOverdue(); })) {}

void RetriedCalls::describe(TimePoint deadline, DescribeCallback done) {
  auto send = [this](std::uint64_t number) {
    const TimePoint requested_at = runtime_.env.now();
    session_->call(DescribeSegmentRequest{}, lifetime_,
                   [=, this](const Status& status, DescribeSegmentRequest::Reply reply) {
                     finish(number, failureIfRefused(status),
                            {.identity = identity_,
                             .regions = std::move(reply.regions),
                             .canonical_name = {},
                             .uptime = Duration(reply.uptime_ns),
                             .fd_listener = std::move(reply.fd_listener),
                             .requested_at = requested_at,
                             .replied_at = runtime_.env.now()});
                   });
  };
  add({deadline, std::move(send), std::move(done)});
}

void RetriedCalls::notify(const PeerIdentity& expected, Notification notification,
                          TimePoint deadline, NotifyCallback done) {
  auto send = [this, expected, notification = std::move(notification)](std::uint64_t number) {
    if (!identityMatches(number, expected)) return;
    const NotifyRequest request{number, calls_.begin()->first, notification.name, notification.msg};
    session_->call(request, lifetime_, [this, number](const Status& status, EmptyMessage) {
      finish(number, failureIfRefused(status));
    });
  };
  add({deadline, std::move(send),
       [done = std::move(done)](const TaskFailure& failure, const SegmentDescription&) {
         done(failure);
       }});
}

void RetriedCalls::checksum(const PeerIdentity& expected, const ChecksumRequest& request,
                            TimePoint deadline, ChecksumCallback done) {
  const auto result = std::make_shared<ChecksumRequest::Reply>();
  auto send = [this, expected, request, result](std::uint64_t number) {
    if (!identityMatches(number, expected)) return;
    session_->call(request, lifetime_,
                   [this, number, result](const Status& status, ChecksumRequest::Reply reply) {
                     *result = reply;
                     finish(number, failureIfRefused(status));
                   });
  };
  add({deadline, std::move(send),
       [result, done = std::move(done)](const TaskFailure& failure, const SegmentDescription&) {
         done(failure, *result);
       }});
}

bool RetriedCalls::identityMatches(std::uint64_t number, const PeerIdentity& expected) {
  const TaskFailure failure = checkIdentity(expected, identity_);
  if (failure) runtime_.network.post(lifetime_.guard([=, this] { finish(number, failure); }));
  return !failure;
}

void RetriedCalls::add(PendingCall call) {
  if (calls_.size() >= runtime_.settings.max_pending_tasks + kExtraCalls) {
    return call.done({FailureReason::kRefused, "the queue of calls to this peer is full"}, {});
  }
  const std::uint64_t number = ++call_counter_;
  if (deadlines_.empty() || call.deadline < deadlines_.begin()->first) {
    timer_->arm(call.deadline);
  }
  deadlines_.emplace(call.deadline, number);
  const PendingCall& added = calls_.emplace(number, std::move(call)).first->second;
  if (session_ != nullptr) added.send(number);
}

void RetriedCalls::onSessionOpened(ClientSession& session, const PeerIdentity& identity) {
  session_ = &session;
  identity_ = identity;
  last_error_.clear();
  for (const auto& [number, call] : calls_) call.send(number);
}

void RetriedCalls::onSessionClosed(const std::string& why) {
  session_ = nullptr;
  last_error_ = why;
}

void RetriedCalls::onRejected(const TaskFailure& failure, const SegmentDescription& redirect) {
  while (!empty() && calls_.begin()->first <= last_before_connect_) {
    finish(calls_.begin()->first, failure, redirect);
  }
}

void RetriedCalls::failAll(const TaskFailure& failure) {
  while (!empty()) finish(calls_.begin()->first, failure);
}

void RetriedCalls::finish(std::uint64_t number, const TaskFailure& failure,
                          SegmentDescription description) {
  const auto entry = calls_.extract(number);
  if (entry.empty()) return;
  deadlines_.erase({entry.mapped().deadline, number});
  entry.mapped().done(failure, std::move(description));
}

void RetriedCalls::expireOverdue() {
  while (!deadlines_.empty()) {
    const auto [deadline, number] = *deadlines_.begin();
    if (deadline > runtime_.env.now()) return timer_->arm(deadline);
    std::string detail = "the peer did not answer in time";
    if (!last_error_.empty()) detail += " (" + last_error_ + ")";
    finish(number, {FailureReason::kTimeout, detail});
  }
}

}  // namespace moonquake
