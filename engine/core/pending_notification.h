#pragma once

#include <memory>
#include <vector>

#include "engine/core/task_list.h"

namespace moonquake {

/// The distinct handles of some tasks, in order of first use, each with its tasks' last deadline.
struct Target {
  std::shared_ptr<Handle> handle;
  TimePoint deadline;
};
std::vector<Target> targetsOf(const TaskList& tasks, std::size_t first, std::size_t end,
                              bool (*include)(const Task&));

/// A notification that waits for the tasks of one submission. Guarded by its batch's lock.
class Announcement {
 public:
  Announcement(Notification notification, std::size_t first_task, std::size_t end_task)
      : notification_(std::move(notification)),
        first_task_(first_task),
        next_task_(first_task),
        end_task_(end_task) {}

  const Notification& notification() const { return notification_; }
  bool ended() const { return ended_; }
  /// Why it was not queued, if its tasks are not why.
  const Failure& failure() const { return failure_; }

  /// Those to notify now, which is once, when every task has completed. Each must be answered for.
  std::vector<Target> takeDue(const TaskList& tasks);
  void onAnswer(const Failure& failure);
  void stop(const Failure& cause);

 private:
  Notification notification_;
  std::size_t first_task_;
  std::size_t next_task_;  ///< Those before it have completed.
  std::size_t end_task_;
  std::size_t unanswered_ = 0;
  bool ended_ = false;
  Failure failure_;
};

}  // namespace moonquake
