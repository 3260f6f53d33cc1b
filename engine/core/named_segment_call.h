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

/// The tasks of one submission to one named segment. It decides when each of those that wait may
/// start, and through which snapshot; from there to the end of its attempts, a task is like any
/// other. Guarded by its batch's lock.
///
/// A call starts on the snapshot that the name had. If that turns out to be out of date it takes a
/// new one, once, and then uses only memory that the peer had registered when the call began: the
/// caller cannot have meant any other.
class NamedCall {
 public:
  /// What `advance` has decided.
  struct Steps {
    std::vector<Task*> started;  ///< Resolved, and ready for a transport.
    std::vector<std::pair<Task*, Failure>> failed;
  };

  NamedCall(const Runtime& runtime, const Resolver& resolver,
            std::shared_ptr<NamedSegment> segment);

  /// The handle through which its tasks now go, which may know only the name.
  Handle& handle() const { return snapshot_ ? *snapshot_->handle : segment_->unresolved(); }
  /// Whether it is known to be for this engine's own memory.
  bool local() const { return snapshot_ && snapshot_->handle->local(); }

  /// For each of its tasks, in order, before the first `advance`.
  void add(Task& task);
  /// Starts or fails what it can of the tasks that wait. `wake` runs, on any thread, when a look-up
  /// that this begins has its answer.
  void advance(TimePoint now, const Closure& wake, Steps& steps);
  void onCompleted() { --running_; }
  /// For a started task that has ended in any other way. True if it is to wait, and start again.
  bool takeBack(Task& task, TimePoint now);

  bool hasWaiting() const { return !retries_.empty() || next_ < tasks_.size(); }
  /// When `advance` next has something to do that nothing else prompts.
  TimePoint nextDue() const;
  /// For a task of the batch that waits: the next index that may hold a started task.
  std::size_t skipFrom(std::size_t index) const;

 private:
  /// Where the network executor leaves a look-up's result.
  struct LookUp {
    Mutex mutex;
    std::optional<LookUpResult> result GUARDED_BY(mutex);
  };

  void lookUp(const Closure& wake);
  void onLookedUp(const LookUpResult& result, Steps& steps);
  /// Fails the tasks that cannot have meant what is in the snapshot. False, with nothing changed,
  /// if only another answer can tell.
  bool checkAges(const Snapshot& snapshot, Steps& steps);
  void startWaiting(Steps& steps);
  /// Leaves the task ready, or gives why it is not.
  Failure bind(Task& task, Resolver::Ends& ends) const;
  bool mayBeOutOfDate(FailureReason reason) const;
  void expire(TimePoint now, Steps& steps);
  /// `cause` gives each waiting task's failure, or none to leave it waiting.
  template <typename Cause>
  void failWaiting(Steps& steps, const Cause& cause);

  const Resolver& resolver_;
  const std::shared_ptr<NamedSegment> segment_;
  const std::size_t window_;  ///< The most tasks that are started and have not ended.
  Identity identity_;
  std::uint64_t accepted_incarnation_ = 0;
  TimePoint accepted_at_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::shared_ptr<const Snapshot> replaced_;  ///< Ended tasks still point into it.
  TimePoint begun_;
  bool looked_up_ = false;  ///< Whether `snapshot_` was taken during the call.

  std::vector<Task*> tasks_;
  std::size_t next_ = 0;        ///< The tasks from here on have never been started.
  std::vector<Task*> retries_;  ///< Those before it that wait.
  std::size_t running_ = 0;
  bool has_bytes_ = false;
  TimePoint first_deadline_ = TimePoint::max();  ///< No waiting task's is earlier.
  TimePoint last_deadline_{};

  bool needs_look_up_ = false;
  std::shared_ptr<LookUp> look_up_;
  int answers_ = 0;
  Backoff backoff_;
  std::optional<TimePoint> paused_until_;
  Failure last_fault_;
};

}  // namespace moonquake
