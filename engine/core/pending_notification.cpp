#include "engine/core/pending_notification.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/core/failover.h"
#include "engine/core/named_segment_submission.h"

namespace moonquake {

std::vector<HandleDeadline> distinctHandles(const TaskList& tasks, std::size_t first,
                                            std::size_t end, bool (*include)(const TaskRun&)) {
  std::vector<HandleDeadline> targets;
  std::map<SegmentID, std::size_t> positions;
  for (const TaskRun* run = tasks.find(first); run && run->first < end; run = run->next) {
    if (!include(*run)) continue;
    const auto [position, is_new] = positions.try_emplace(run->request().target_id, targets.size());
    if (is_new) {
      // An empty task may have ended on a snapshot that its call has since replaced, so the call's
      // handle is used.
      SegmentHandle& handle = run->call != nullptr ? run->call->handle() : *run->handle;
      targets.push_back({handle.shared_from_this(), run->deadline()});
    }
    TimePoint& deadline = targets[position->second].deadline;
    deadline = std::max(deadline, run->deadline());
  }
  return targets;
}

std::vector<HandleDeadline> PendingNotification::takeDueTargets(const TaskList& tasks) {
  if (!unsent()) return {};
  for (const TaskRun* run = tasks.find(next_task_); next_task_ < end_task_; run = run->next) {
    if (!run->completed()) {
      ended_ = run->ended();
      return {};
    }
    next_task_ = run->end();
  }
  std::vector<HandleDeadline> targets =
      distinctHandles(tasks, first_task_, end_task_, [](const TaskRun&) { return true; });
  // Two handles on the same peer count as one target. Every target gets the latest deadline, since
  // the last task to complete may have been another peer's.
  const TimePoint deadline = std::ranges::max(targets, {}, &HandleDeadline::deadline).deadline;
  std::set<std::string_view> peers;
  std::erase_if(targets, [&peers](const HandleDeadline& t) {
    return !peers.insert(t.handle->peer()->name).second;
  });
  for (HandleDeadline& target : targets) target.deadline = deadline;
  pending_replies_ = targets.size();
  return targets;
}

void PendingNotification::onReply(const TaskFailure& failure) {
  if (ended_) return;
  if (!failure_) failure_ = failure;
  ended_ = --pending_replies_ == 0;
}

void PendingNotification::recordOutcomes(const TaskList& tasks, TimePoint sent_at) const {
  if (!ended_ || (failure_ && failure_.reason != FailureReason::kTimeout)) return;
  for (const TaskRun* run = tasks.find(first_task_); run && run->first < end_task_;
       run = run->next) {
    // If the notification had most of the time, the delay was the target's, and not the
    // transport's.
    const bool to_blame = run->deadline() - sent_at < sent_at - run->submitted;
    if (!failure_ || to_blame) recordOutcome(*run, static_cast<bool>(failure_));
  }
}

void PendingNotification::stop(const TaskFailure& cause) {
  if (!std::exchange(ended_, true) && !failure_) failure_ = cause;
}

}  // namespace moonquake
