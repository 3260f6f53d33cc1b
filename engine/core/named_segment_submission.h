#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "engine/core/batch_progress_signal.h"
#include "engine/core/named_segment.h"
#include "engine/core/request_resolver.h"
#include "engine/core/task_run.h"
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
  /// The runs that `advance` has decided to start or to fail.
  struct Decisions {
    TaskRuns& runs;                   ///< The batch's runs, which `advance` may split.
    std::vector<TaskRun*> started{};  ///< These are resolved, and ready for a transport.
    std::vector<std::pair<TaskRun*, TaskFailure>> failed{};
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

  /// Adds a run. Call it for every run, in order, before the first `advance`.
  void add(TaskRun& run);
  /// Starts or fails as many waiting tasks as it can. If it begins a lookup, the batch's driver is
  /// started when the result arrives.
  void advance(TimePoint now, BatchProgressSignal& signal, Decisions& decisions);
  void onCompleted(const TaskRun& run);
  /// Handles a started run that did not complete. Returns true if it should wait and be
  /// retried.
  bool requeue(TaskRun& run, TimePoint now);

  bool hasWaiting() const { return first_waiting_ != nullptr; }
  /// Returns when `advance` must next be called, for a deadline or the end of a backoff.
  TimePoint nextDue() const;
  /// Given a waiting run, returns the next index in the batch that may hold a started task.
  std::size_t skipFrom(const TaskRun& run) const;

 private:
  /// The place where the network executor stores a lookup's result.
  struct PendingLookup {
    Mutex mutex;
    std::optional<SegmentLookupResult> result GUARDED_BY(mutex);
  };

  void lookUp(BatchProgressSignal& signal);
  void onLookedUp(const SegmentLookupResult& result, Decisions& decisions);
  /// Fails the tasks whose target memory in the snapshot is newer than the call. Returns false, and
  /// changes nothing, if it takes another lookup to tell.
  bool rejectNewerMemory(const SegmentSnapshot& snapshot, Decisions& decisions);
  void startWaiting(Decisions& decisions);
  /// Returns a failure if the run's first task may be meant for the peer's predecessor, and splits
  /// off the tasks of which the opposite holds.
  TaskFailure checkRestart(TaskRun& run, TaskRuns& runs) const;
  bool mayBeOutOfDate(FailureReason reason) const;
  void expire(TimePoint now, Decisions& decisions);
  /// Calls `cause` for each waiting run, and fails those for which it returns a failure. It may
  /// split the run.
  template <typename Cause>
  void failWaiting(Decisions& decisions, const Cause& cause);

  const RequestResolver& resolver_;
  const std::shared_ptr<NamedSegment> segment_;
  const std::size_t window_;  ///< The limit on tasks that have started and not ended.
  PeerIdentity identity_;
  std::uint64_t accepted_incarnation_ = 0;
  TimePoint accepted_at_;
  std::shared_ptr<const SegmentSnapshot> snapshot_;
  TimePoint started_at_;
  bool looked_up_ = false;  ///< Whether `snapshot_` was fetched during this call.

  /// No earlier run is waiting. The later ones are linked by `next_of_call`.
  TaskRun* first_waiting_ = nullptr;
  TaskRun* last_added_ = nullptr;
  std::size_t end_ = 0;          ///< The index in the batch after its last task.
  bool contiguous_ = true;       ///< Whether no other task lies between its own.
  std::size_t started_end_ = 0;  ///< The tasks from this index on have never been started.
  /// The registrations in which a task has completed.
  std::set<std::uint64_t> confirmed_;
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
