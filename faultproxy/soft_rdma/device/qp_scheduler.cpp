#include "faultproxy/soft_rdma/device/qp_scheduler.h"

#include <algorithm>

#include "faultproxy/soft_rdma/device/soft_port.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"

namespace moonquake::soft {
namespace {

/// Bounds how long the lock is held when the wire never says that the port is busy.
constexpr int kMaxBurst = 16;

}  // namespace

Scheduler::Scheduler(Executor& executor, Port& port, Closure service)
    : executor_(executor),
      port_(port),
      service_(std::move(service)),
      alarm_(executor.makeTimer(service_)) {}

void Scheduler::update(QueuePair& qp) {
  Ticket& ticket = qp.ticket();
  if (qp.hasAcknowledgement() && !std::exchange(ticket.acknowledging, true)) {
    acknowledging_.push_back(&qp);
  }
  if (qp.hasData() && !std::exchange(ticket.sending, true)) sending_.push_back(&qp);
  if (qp.deadline() < ticket.filed_at) {
    timers_.erase({ticket.filed_at, qp.number()});
    ticket.filed_at = qp.deadline();
    timers_.emplace(std::pair(ticket.filed_at, qp.number()), &qp);
  }
}

void Scheduler::remove(QueuePair& qp) {
  const Ticket& ticket = qp.ticket();
  if (ticket.acknowledging) std::erase(acknowledging_, &qp);
  if (ticket.sending) std::erase(sending_, &qp);
  timers_.erase({ticket.filed_at, qp.number()});
}

void Scheduler::transmit(TimePoint now) {
  for (int burst = 0; burst < kMaxBurst && !halted_ && port_.freeAt() <= now; ++burst) {
    QueuePair* qp = takeNext();
    if (qp == nullptr) return;
    qp->transmit(now);
    update(*qp);
  }
}

void Scheduler::wakeIfNeeded() {
  if (service_posted_ || halted_ || nextDue() >= alarm_at_) return;
  service_posted_ = true;
  executor_.post([this] { service_(); });
}

void Scheduler::run(TimePoint now) {
  if (halted_) return;
  service_posted_ = false;
  if (alarm_at_ <= now) alarm_at_ = kNever;
  expireTimers(now);
  transmit(now);
  if (nextDue() < alarm_at_) {
    alarm_at_ = std::max(nextDue(), now);
    alarm_->arm(alarm_at_);
  }
}

QueuePair* Scheduler::takeNext() {
  const bool acknowledge = !acknowledging_.empty();
  std::deque<QueuePair*>& queue = acknowledge ? acknowledging_ : sending_;
  if (queue.empty()) return nullptr;
  QueuePair* qp = queue.front();
  queue.pop_front();
  (acknowledge ? qp->ticket().acknowledging : qp->ticket().sending) = false;
  return qp;
}

void Scheduler::expireTimers(TimePoint now) {
  while (!timers_.empty() && timers_.begin()->first.first <= now) {
    QueuePair& qp = *timers_.begin()->second;
    timers_.erase(timers_.begin());
    qp.ticket().filed_at = kNever;
    if (qp.deadline() <= now) qp.expire();
    update(qp);
  }
}

TimePoint Scheduler::nextDue() const {
  const TimePoint timer = timers_.empty() ? kNever : timers_.begin()->first.first;
  const bool waiting = !acknowledging_.empty() || !sending_.empty();
  return waiting ? std::min(timer, port_.freeAt()) : timer;
}

}  // namespace moonquake::soft
