#pragma once

#include <memory>
#include <vector>

#include "engine/core/task_list.h"

namespace moonquake {

/// A handle, and the latest deadline among some tasks that use it.
struct HandleDeadline {
  std::shared_ptr<SegmentHandle> handle;
  TimePoint deadline;
};
/// Returns the distinct handles of the tasks in [first, end) that `include` accepts, in order of
/// first use.
std::vector<HandleDeadline> distinctHandles(const TaskList& tasks, std::size_t first,
                                            std::size_t end, bool (*include)(const TaskRun&));

/// A notification that is sent once all the tasks of its submission have completed. Guarded by its
/// batch's lock.
class PendingNotification {
 public:
  PendingNotification(Notification notification, std::size_t first_task, std::size_t end_task)
      : notification_(std::move(notification)),
        first_task_(first_task),
        next_task_(first_task),
        end_task_(end_task) {}

  const Notification& notification() const { return notification_; }
  /// Returns whether it still waits for its tasks.
  bool unsent() const { return !ended_ && pending_replies_ == 0; }
  std::size_t firstTask() const { return first_task_; }
  bool ended() const { return ended_; }
  /// Returns why the notification was not delivered. It is empty if the cause was a failed task.
  const TaskFailure& failure() const { return failure_; }

  /// Returns the targets to notify. The result is non-empty only once, after every task has
  /// completed. The caller must then call `onReply` for each target.
  std::vector<HandleDeadline> takeDueTargets(const TaskList& tasks);
  void onReply(const TaskFailure& failure);
  /// Once the last reply is in, records whether the tasks left the notification enough time.
  void recordOutcomes(const TaskList& tasks, TimePoint sent_at) const;
  void stop(const TaskFailure& cause);

 private:
  Notification notification_;
  std::size_t first_task_;
  std::size_t next_task_;  ///< The tasks before this one have completed.
  std::size_t end_task_;
  std::size_t pending_replies_ = 0;
  bool ended_ = false;
  TaskFailure failure_;
};

}  // namespace moonquake
