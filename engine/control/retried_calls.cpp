#include "engine/control/retried_calls.h"

namespace moonquake {
namespace {

// Beyond one for each task: room for look-ups, and for notifications that follow no task.
constexpr std::size_t kSpareErrands = 1024;

Failure refusalOf(const Status& status) { return failureUnless(status, FailureReason::kRefused); }

}  // namespace

Errands::Errands(const Runtime& runtime, std::uint64_t& numbers)
    : runtime_(runtime),
      numbers_(numbers),
      timer_(runtime.network.makeTimer([this] { expire(); })) {}

void Errands::describe(TimePoint deadline, DescribeCallback done) {
  auto send = [this](std::uint64_t number) {
    const TimePoint asked = runtime_.env.now();
    session_->call(Describe{}, lifetime_, [=, this](const Status& status, Describe::Reply reply) {
      finish(number, refusalOf(status),
             {.identity = identity_,
              .regions = std::move(reply.regions),
              .true_name = {},
              .uptime = Duration(reply.uptime_ns),
              .door = std::move(reply.door),
              .asked = asked,
              .answered = runtime_.env.now()});
    });
  };
  add({deadline, std::move(send), std::move(done)});
}

void Errands::notify(const Identity& bound, Notification notification, TimePoint deadline,
                     NotifyCallback done) {
  auto send = [this, bound, notification = std::move(notification)](std::uint64_t number) {
    if (!stillBound(number, bound)) return;
    const Notify request{number, errands_.begin()->first, notification.name, notification.msg};
    session_->call(request, lifetime_, [this, number](const Status& status, Empty) {
      finish(number, refusalOf(status));
    });
  };
  add({deadline, std::move(send),
       [done = std::move(done)](const Failure& failure, const Description&) { done(failure); }});
}

void Errands::checksum(const Identity& bound, const Checksum& request, TimePoint deadline,
                       ChecksumCallback done) {
  const auto answer = std::make_shared<Checksum::Reply>();
  auto send = [this, bound, request, answer](std::uint64_t number) {
    if (!stillBound(number, bound)) return;
    session_->call(request, lifetime_,
                   [this, number, answer](const Status& status, Checksum::Reply reply) {
                     *answer = reply;
                     finish(number, refusalOf(status));
                   });
  };
  add({deadline, std::move(send),
       [answer, done = std::move(done)](const Failure& failure, const Description&) {
         done(failure, *answer);
       }});
}

bool Errands::stillBound(std::uint64_t number, const Identity& bound) {
  const Failure failure = checkIdentity(bound, identity_);
  if (failure) runtime_.network.post(lifetime_.guard([=, this] { finish(number, failure); }));
  return !failure;
}

void Errands::add(Errand errand) {
  if (errands_.size() >= runtime_.settings.max_pending_tasks + kSpareErrands) {
    return errand.done({FailureReason::kRefused, "the queue of calls to this peer is full"}, {});
  }
  const std::uint64_t number = ++numbers_;
  if (deadlines_.empty() || errand.deadline < deadlines_.begin()->first) {
    timer_->arm(errand.deadline);
  }
  deadlines_.emplace(errand.deadline, number);
  const Errand& added = errands_.emplace(number, std::move(errand)).first->second;
  if (session_ != nullptr) added.send(number);
}

void Errands::onSessionOpened(Session& session, const Identity& identity) {
  session_ = &session;
  identity_ = identity;
  last_trouble_.clear();
  for (const auto& [number, errand] : errands_) errand.send(number);
}

void Errands::onSessionClosed(const std::string& why) {
  session_ = nullptr;
  last_trouble_ = why;
}

void Errands::onTurnedAway(const Failure& failure, const Description& redirect) {
  while (!empty() && errands_.begin()->first <= last_before_dial_) {
    finish(errands_.begin()->first, failure, redirect);
  }
}

void Errands::failAll(const Failure& failure) {
  while (!empty()) finish(errands_.begin()->first, failure);
}

void Errands::finish(std::uint64_t number, const Failure& failure, Description description) {
  const auto entry = errands_.extract(number);
  if (entry.empty()) return;
  deadlines_.erase({entry.mapped().deadline, number});
  entry.mapped().done(failure, std::move(description));
}

void Errands::expire() {
  while (!deadlines_.empty()) {
    const auto [deadline, number] = *deadlines_.begin();
    if (deadline > runtime_.env.now()) return timer_->arm(deadline);
    std::string detail = "the peer did not answer in time";
    if (!last_trouble_.empty()) detail += " (" + last_trouble_ + ")";
    finish(number, {FailureReason::kTimeout, detail});
  }
}

}  // namespace moonquake
