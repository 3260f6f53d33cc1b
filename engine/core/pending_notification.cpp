#include "engine/core/pending_notification.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/core/named_segment_call.h"

namespace moonquake {

std::vector<Target> targetsOf(const TaskList& tasks, std::size_t first, std::size_t end,
                              bool (*include)(const Task&)) {
  std::vector<Target> targets;
  std::map<SegmentID, std::size_t> places;
  for (std::size_t i = first; i < end; ++i) {
    const Task& task = tasks[i];
    if (!include(task)) continue;
    const auto [place, is_new] = places.try_emplace(task.request.target_id, targets.size());
    if (is_new) {
      // An empty task may have ended on a snapshot that its call has since replaced.
      Handle& handle = task.call != nullptr ? task.call->handle() : *task.handle;
      targets.push_back({handle.shared_from_this(), task.deadline});
    }
    TimePoint& deadline = targets[place->second].deadline;
    deadline = std::max(deadline, task.deadline);
  }
  return targets;
}

std::vector<Target> Announcement::takeDue(const TaskList& tasks) {
  if (ended_ || unanswered_ > 0) return {};
  for (; next_task_ < end_task_; ++next_task_) {
    const Task& task = tasks[next_task_];
    if (!task.ended()) return {};
    if (task.status.s != COMPLETED) {
      ended_ = true;
      return {};
    }
  }
  std::vector<Target> targets =
      targetsOf(tasks, first_task_, end_task_, [](const Task&) { return true; });
  // Two handles on one peer are one target. Its last task may have been another peer's.
  const TimePoint deadline = std::ranges::max(targets, {}, &Target::deadline).deadline;
  std::set<std::string_view> peers;
  std::erase_if(targets,
                [&peers](const Target& t) { return !peers.insert(t.handle->peer()->name).second; });
  for (Target& target : targets) target.deadline = deadline;
  unanswered_ = targets.size();
  return targets;
}

void Announcement::onAnswer(const Failure& failure) {
  if (ended_) return;
  if (!failure_) failure_ = failure;
  ended_ = --unanswered_ == 0;
}

void Announcement::stop(const Failure& cause) {
  if (!std::exchange(ended_, true) && !failure_) failure_ = cause;
}

}  // namespace moonquake
