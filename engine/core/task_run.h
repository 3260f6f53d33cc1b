#pragma once

#include <moonquake/transport.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/control/task_route.h"
#include "engine/core/segment_handle.h"
#include "engine/util/address_range.h"

namespace moonquake {

struct SubmittedRun;
class NamedSegmentSubmission;
class ChecksumComparison;

inline AddressRange remoteRangeOf(const Request& request) {
  return {request.target_offset, request.length};
}

/// Consecutive tasks of one submission that differ only in their place within the same two
/// registrations, and that have fared alike so far. A run is split as soon as its tasks' states
/// differ, and is never joined again. Guarded by its batch's lock.
struct TaskRun {
  enum class Phase : std::uint8_t {
    kWaiting,     ///< It is on a named segment, and waits for its call to start or retry it.
    kRejected,    ///< Its call has just failed it while it was waiting.
    kUnresolved,  ///< Its handle is being refreshed, to find its range or a transport.
    kReady,       ///< It is about to be submitted to `transport`.
    kRunning,
    kVerifying,      ///< Its transport reported COMPLETED, and checksums are being compared.
    kAttemptFailed,  ///< An attempt has failed, but the tasks may still fail over.
    kEnded,
  };

  std::size_t first = 0;  ///< The index in the batch of its first task.
  /// One for each task. An empty task is always alone in its run.
  std::span<Request> requests;
  std::uint64_t bytes = 0;  ///< The sum of the requests' lengths.
  TaskRun* next = nullptr;  ///< The run that follows in the batch.
  bool notifies = false;    ///< Whether a notification must follow it before its deadline.
  Phase phase = Phase::kUnresolved;

  /// Its route's deadline is the tasks' deadline.
  TaskRoute route;
  std::shared_ptr<SegmentHandle> handle;
  NamedSegmentSubmission* call = nullptr;  ///< Null unless its target is a named segment.
  TaskRun* next_of_call = nullptr;
  TimePoint submitted;
  /// The registry's `removalCount()` when the buffers were last looked up.
  std::uint64_t removals_seen = 0;
  TransportMask candidates = 0;  ///< The transports that claim both buffers.
  /// Further transports that may claim both later, since one end is still retrying.
  TransportMask future_candidates = 0;
  int refreshes = 0;  ///< How many refreshes it has waited for while its range was unknown.

  TransportType transport = UNSPEC;
  TransportType started_on = UNSPEC;  ///< The first transport that was given the tasks.
  /// The transport that it has just left for speed, to which it can return if this one fails it.
  TransportType left_for_speed = UNSPEC;
  int failovers = 0;        ///< How often it has changed transport, for any reason.
  int failovers_spent = 0;  ///< Those that count against `max_failover_attempts`.
  /// Set if its last attempt ended only so that it could continue on another transport.
  std::optional<Handover> handover;
  /// So many leading bytes of its first task were moved by earlier attempts, and are not part of
  /// this one.
  std::uint64_t finished_bytes = 0;
  SubmittedRun* attempt = nullptr;  ///< Valid while it is running.
  /// Whether the attempt was aborted only because another task of it was. That does not count as a
  /// failure of the path.
  bool interrupted = false;
  std::shared_ptr<ChecksumComparison> comparison;  ///< Only a run of one task has it.

  /// The status of the latest attempt, which becomes the tasks' status once they have ended. Its
  /// bytes are those of the first task.
  TransferStatus status{PENDING, 0};
  TaskFailure failure;
  /// Why the engine has asked the transport to abort the tasks. It is empty if the engine has not.
  TaskFailure stop_reason;

  std::size_t size() const { return requests.size(); }
  std::size_t end() const { return first + size(); }
  bool ended() const { return phase == Phase::kEnded; }
  bool completed() const { return ended() && status.s == COMPLETED; }
  TimePoint deadline() const { return route.deadline; }
  /// These are the first task's, which stand for the run wherever its place does not matter.
  const Request& request() const { return requests.front(); }
  AddressRange localRange() const { return rangeOf(request().source, request().length); }
  AddressRange remoteRange() const { return remoteRangeOf(request()); }
};

/// The runs of one batch or one submission, in the order of their tasks. No run ever moves.
class TaskRuns {
 public:
  /// Adds a run, which must begin where the last one ends.
  TaskRun& add(std::size_t first);
  /// Moves in the runs of a later submission, of which none may have been split.
  void append(TaskRuns later);
  /// Returns the run that holds the task, or null if there is no such task.
  TaskRun* find(std::size_t task);
  const TaskRun* find(std::size_t task) const { return const_cast<TaskRuns*>(this)->find(task); }
  TaskRun* front() { return blocks_.empty() ? nullptr : blocks_.front().data(); }

  /// Leaves `count` tasks in the run, which must be at least 1. Returns a new run with the others,
  /// in the same state, or null if there are no others.
  TaskRun* split(TaskRun& run, std::size_t count) {
    return count < run.size() ? &splitOff(run, count) : nullptr;
  }
  /// Leaves in the run the leading tasks for which `key` gives what it gives for the first, and
  /// returns that.
  template <typename Key>
  auto splitBy(TaskRun& run, const Key& key) {
    const auto first_key = key(run.request());
    std::size_t count = 1;
    while (count < run.size() && key(run.requests[count]) == first_key) ++count;
    split(run, count);
    return first_key;
  }

 private:
  TaskRun& splitOff(TaskRun& run, std::size_t count);

  /// The runs as they were submitted. No block is empty, or grows beyond its first capacity.
  std::vector<std::vector<TaskRun>> blocks_;
  std::map<std::size_t, TaskRun> split_off_;  ///< The other runs, keyed by their first task.
  TaskRun* last_ = nullptr;
};

/// Returns the terminal status that corresponds to a failure, or COMPLETED for none.
inline TransferStatusEnum statusFor(const TaskFailure& failure) {
  if (!failure) return COMPLETED;
  if (failure.reason == FailureReason::kTimeout) return TIMEOUT;
  return failure.reason == FailureReason::kCanceled ? CANCELED : FAILED;
}

}  // namespace moonquake
