#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/core/named_segment.h"
#include "engine/core/request_resolver.h"
#include "engine/core/task.h"
#include "engine/util/backoff.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// A call, which is the tasks of one submission to one named segment. It decides when each waiting
/// task may start, and through which snapshot. From then until its attempts end, a task is handled
/// like any other. Guarded by its batch's lock.
///
/// A call starts on the segment's cached snapshot. If that turns out to be out of date, the call
/// fetches a new one, once. It then uses only memory that the peer had registered when the call
/// began, since the caller cannot have meant any other.
class NamedSegmentSubmission {
 public:
  /// The tasks that `advance` has decided to start or to fail.
  struct TaskDecisions {
    std::vector<Task*> started;  ///< These are resolved, and ready for a transport.
    std::vector<std::pair<Task*, TaskFailure>> failed;
  };

  NamedSegmentSubmission(const EngineRuntime& runtime, const RequestResolver& resolver,
                         std::shared_ptr<NamedSegment> segment);

  /// Returns the handle that the tasks currently use, which is a placeholder if there is no
  /// snapshot yet.
  SegmentHandle& handle() const {
    return snapshot_ ? *snapshot_->handle : segment_->placeholderHandle();
  }
  /// Returns whether the call is known to target this engine's own memory.
  bool local() const { return snapshot_ && snapshot_->handle->local(); }

  /// Adds a task. Call it for every task, in order, before the first `advance`.
  void add(Task& task);
  /// Starts or fails as many waiting tasks as it can. If it begins a lookup, `on_lookup_done` runs,
  /// on any thread, when the result arrives.
  void advance(TimePoint now, const Closure& on_lookup_done, TaskDecisions& decisions);
  void onCompleted() { --running_; }
  /// Handles a started task that did not complete. Returns true if the task should wait and be
  /// retried.
  bool requeue(Task& task, TimePoint now);

  bool hasWaiting() const { return !retries_.empty() || next_ < tasks_.size(); }
  /// Returns when `advance` must next be called, for a deadline or the end of a backoff.
  TimePoint nextDue() const;
  /// Given the batch index of a waiting task, returns the next index that may hold a started task.
  std::size_t skipFrom(std::size_t index) const;

 private:
  /// The place where the network executor stores a lookup's result.
  struct PendingLookup {
    Mutex mutex;
    std::optional<SegmentLookupResult> result GUARDED_BY(mutex);
  };

  void lookUp(const Closure& on_lookup_done);
  void onLookedUp(const SegmentLookupResult& result, TaskDecisions& decisions);
  /// Fails the tasks whose target memory in the snapshot is newer than the call. Returns false, and
  /// changes nothing, if it takes another lookup to tell.
  bool rejectNewerMemory(const SegmentSnapshot& snapshot, TaskDecisions& decisions);
  void startWaiting(TaskDecisions& decisions);
  /// Makes the task ready, or returns why it cannot start.
  TaskFailure resolve(Task& task, RequestResolver::RegionPair& regions) const;
  bool mayBeOutOfDate(FailureReason reason) const;
  void expire(TimePoint now, TaskDecisions& decisions);
  /// Calls `cause` for each waiting task, and fails those for which it returns a failure.
  template <typename Cause>
  void failWaiting(TaskDecisions& decisions, const Cause& cause);

  const RequestResolver& resolver_;
  const std::shared_ptr<NamedSegment> segment_;
  const std::size_t window_;  ///< The limit on tasks that have started and not ended.
  PeerIdentity identity_;
  std::uint64_t accepted_incarnation_ = 0;
  TimePoint accepted_at_;
  std::shared_ptr<const SegmentSnapshot> snapshot_;
  /// Kept alive because ended tasks still point into it.
  std::shared_ptr<const SegmentSnapshot> previous_snapshot_;
  TimePoint started_at_;
  bool looked_up_ = false;  ///< Whether `snapshot_` was fetched during this call.

  std::vector<Task*> tasks_;
  std::size_t next_ = 0;        ///< The tasks from here on have never been started.
  std::vector<Task*> retries_;  ///< The tasks before `next_` that wait for a retry.
  std::size_t running_ = 0;
  bool has_bytes_ = false;
  /// A lower bound on the deadlines of waiting tasks.
  TimePoint first_deadline_ = TimePoint::max();
  TimePoint last_deadline_{};

  bool needs_lookup_ = false;
  std::shared_ptr<PendingLookup> lookup_;
  int replies_ = 0;
  Backoff backoff_;
  std::optional<TimePoint> backoff_until_;
  TaskFailure last_failure_;
};

}  // namespace moonquake
