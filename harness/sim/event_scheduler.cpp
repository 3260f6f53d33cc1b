#include "harness/sim/event_scheduler.h"

#include <algorithm>
#include <utility>

namespace moonquake::sim {

Alarm::Alarm(Scheduler& scheduler, Priority priority, Closure handler)
    : scheduler_(scheduler),
      priority_(priority),
      handler_(std::make_shared<const Closure>(std::move(handler))) {}

void Alarm::arm(TimePoint when) { scheduler_.insert(*this, when); }

void Alarm::cancel() {
  if (armed()) scheduler_.remove(*this);
}

Scheduler::~Scheduler() {
  one_shots_.clear();
  for (const Entry& entry : heap_) entry.alarm->place_ = Alarm::kNowhere;
}

std::optional<TimePoint> Scheduler::next() const {
  if (heap_.empty()) return std::nullopt;
  return heap_.front().when;
}

void Scheduler::at(TimePoint when, Priority priority, Closure action) {
  const auto slot = one_shots_.emplace(one_shots_.end());
  slot->emplace(*this, priority, [this, slot, action = std::move(action)] {
    one_shots_.erase(slot);
    action();
  });
  (*slot)->arm(when);
}

bool Scheduler::step(TimePoint limit) {
  if (heap_.empty() || heap_.front().when > limit) {
    if (limit != TimePoint::max()) now_ = std::max(now_, limit);
    return false;
  }
  Alarm& alarm = *heap_.front().alarm;
  now_ = heap_.front().when;
  ++events_;
  remove(alarm);
  const std::shared_ptr<const Closure> handler = alarm.handler_;  // It may destroy its alarm.
  (*handler)();
  return true;
}

void Scheduler::runUntil(TimePoint limit) {
  while (step(limit)) {
  }
}

void Scheduler::insert(Alarm& alarm, TimePoint when) {
  const std::uint64_t rank = static_cast<std::uint64_t>(alarm.priority_) << 62 | armings_++;
  if (!alarm.armed()) {
    alarm.place_ = heap_.size();
    heap_.emplace_back();
  }
  settle(alarm.place_, {std::max(when, now_), rank, &alarm});
}

void Scheduler::remove(Alarm& alarm) {
  const std::size_t hole = std::exchange(alarm.place_, Alarm::kNowhere);
  const Entry last = heap_.back();
  heap_.pop_back();
  if (hole < heap_.size()) settle(hole, last);
}

// Moves the hole up or down the heap to where `entry` belongs, and fills it.
void Scheduler::settle(std::size_t hole, Entry entry) {
  while (hole > 0 && entry.before(heap_[(hole - 1) / 2])) {
    put(hole, heap_[(hole - 1) / 2]);
    hole = (hole - 1) / 2;
  }
  for (std::size_t child = 2 * hole + 1; child < heap_.size(); child = 2 * hole + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].before(heap_[child])) ++child;
    if (!heap_[child].before(entry)) break;
    put(hole, heap_[child]);
    hole = child;
  }
  put(hole, entry);
}

void Scheduler::put(std::size_t place, const Entry& entry) {
  heap_[place] = entry;
  entry.alarm->place_ = place;
}

}  // namespace moonquake::sim
