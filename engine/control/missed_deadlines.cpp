#include "engine/control/missed_deadlines.h"

#include <algorithm>

namespace moonquake {
namespace {

/// One miss may be the cost of connecting, or of a fault that the transport has since mended.
constexpr int kMissesUntilRuledOut = 2;
constexpr int kMaxTrialDoublings = 5;

}  // namespace

bool MissedDeadlines::Streak::covers(const Demand& task) const {
  return task.timeout() <= longest_timeout && task.bytes >= fewest_bytes;
}

// A trial risks a task. So the backoff is in tasks as well as in time, or else every task of a slow
// flow would be a trial.
bool MissedDeadlines::Streak::takeTrial(const Demand& task, Duration max_backoff) {
  const Duration waited = task.submitted - std::max(last_missed_at, last_trial_at);
  if (++passed_over <= (2U << trials) ||
      waited < max_backoff / (1 << (kMaxTrialDoublings - trials))) {
    return false;
  }
  trials = std::min(trials + 1, kMaxTrialDoublings);
  last_trial_at = task.submitted;
  passed_over = 0;
  return true;
}

void MissedDeadlines::onMissed(TransportType started_on, const Demand& task) {
  const MutexLock lock(mutex_);
  Streak& streak = streaks_[{started_on, task.kind}];
  if (streak.misses == 0 || task.submitted >= streak.last_missed_at) {
    streak.misses = std::min(streak.misses + 1, kMissesUntilRuledOut);
    streak.last_missed_at = task.deadline;
  }
  streak.longest_timeout = std::max(streak.longest_timeout, task.timeout());
  streak.fewest_bytes = std::min(streak.fewest_bytes, task.bytes);
  updateLongestTimeout();
}

void MissedDeadlines::onCompleted(TransportType started_on, const Demand& task) {
  const MutexLock lock(mutex_);
  const auto found = streaks_.find({started_on, task.kind});
  if (found == streaks_.end() || !found->second.covers(task)) return;
  streaks_.erase(found);
  updateLongestTimeout();
}

void MissedDeadlines::updateLongestTimeout() {
  Duration longest{0};
  for (const auto& [key, streak] : streaks_) longest = std::max(longest, streak.longest_timeout);
  longest_timeout_ = longest;
}

MissedDeadlines::Streak* MissedDeadlines::findRulingOut(TransportType type, const Demand& task) {
  const auto found = streaks_.find({type, task.kind});
  if (found == streaks_.end()) return nullptr;
  Streak& streak = found->second;
  return streak.misses >= kMissesUntilRuledOut && streak.covers(task) ? &streak : nullptr;
}

bool MissedDeadlines::rulesOut(TransportType type, const Demand& task) {
  const MutexLock lock(mutex_);
  return findRulingOut(type, task) != nullptr;
}

TransportType MissedDeadlines::choose(const Demand& task, TransportType preferred,
                                      TransportMask others, std::span<const TransportType> order,
                                      Duration max_backoff) {
  const MutexLock lock(mutex_);
  Streak* const own = findRulingOut(preferred, task);
  if (own == nullptr) return preferred;
  // If all are ruled out, they take turns.
  std::pair least_recent(own->last_missed_at, preferred);
  for (const TransportType type : order) {
    if ((others & maskOf(type)) == 0) continue;
    const Streak* other = findRulingOut(type, task);
    if (other == nullptr) return own->takeTrial(task, max_backoff) ? preferred : type;
    least_recent = std::min(least_recent, {other->last_missed_at, type});
  }
  return least_recent.second;
}

}  // namespace moonquake
