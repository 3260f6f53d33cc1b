#include "bindings/c/multi_target_batch.h"

#include <fmt/core.h>

#include <iterator>
#include <utility>

namespace moonquake::bindings {

Status unknownBatch(batch_id_t id) {
  return Status::NotFound(fmt::format("batch {} is unknown: it was freed, or never allocated", id));
}

Status MultiTargetBatch::submit(const transfer_request_t* requests, std::size_t count,
                                const Notification* notification, TransportType hint) {
  if (notification != nullptr && count == 0) {
    return Status::InvalidArgument("a notification needs a request to follow");
  }
  const MutexLock lock(mutex_);
  if (closed()) return unknownBatch(id_);
  if (count > capacity_ - tasks_) {
    return Status::TooManyRequests(
        fmt::format("batch {} is full: its capacity is {}, it has {} tasks, and {} more were given",
                    id_, capacity_, tasks_, count));
  }
  if (count == 0) return {};
  Submission submission(adapter_);
  Status status = submission.start(segments_, {requests, count}, notification, hint);
  if (status.ok())
    submissions_.emplace(std::exchange(tasks_, tasks_ + count), std::move(submission));
  return status;
}

Status MultiTargetBatch::poll(std::size_t task, transfer_status_t& status,
                              CompletedTasks& completed) {
  const MutexLock lock(mutex_);
  if (closed()) return unknownBatch(id_);
  if (task >= tasks_) {
    return Status::InvalidArgument(
        fmt::format("batch {} has no task {}: it has {} tasks", id_, task, tasks_));
  }
  auto& [first, submission] = *std::prev(submissions_.upper_bound(task));
  Status result = submission.poll(task - first, status);
  if (submission.completed()) completed = {first, submission.lengths()};
  return result;
}

Status MultiTargetBatch::takeFailure(std::size_t task) {
  const MutexLock lock(mutex_);
  if (closed()) return {};
  auto& [first, submission] = *std::prev(submissions_.upper_bound(task));
  const Status failure = submission.takeFailure(task - first);
  return failure.ok() ? failure
                      : failure.withContext(fmt::format("batch {} has a failed task", id_));
}

void MultiTargetBatch::free() {
  const MutexLock lock(mutex_);
  if (closed_.exchange(true)) return;
  for (auto& [first, submission] : submissions_) submission.cancel();
  for (auto& [first, submission] : submissions_) submission.waitAndFree();
}

void MultiTargetBatch::close() {
  const MutexLock lock(mutex_);
  closed_ = true;
}

}  // namespace moonquake::bindings
