#pragma once

#include <moonquake/transport.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/control/task_route.h"
#include "engine/core/segment_handle.h"
#include "engine/util/address_range.h"

namespace moonquake {

struct OwnedSubBatch;
class NamedSegmentSubmission;
class ChecksumComparison;

/// The part of a task that is resolved at submission. Consecutive requests on the same buffers copy
/// it instead of repeating the lookups.
struct TaskResolution {
  enum class Phase : std::uint8_t {
    kWaiting,     ///< It is on a named segment, and waits for its call to start or retry it.
    kRejected,    ///< Its call has just failed it while it was waiting.
    kUnresolved,  ///< Its handle is being refreshed, to find its range or a transport.
    kReady,       ///< It is about to be submitted to `transport`.
    kRunning,
    kVerifying,      ///< Its transport reported COMPLETED, and checksums are being compared.
    kAttemptFailed,  ///< An attempt has failed, but the task may still fail over.
    kEnded,
  };

  TaskRoute route;
  SegmentHandle* handle = nullptr;  ///< Kept alive by a task of the same submission, or by `call`.
  NamedSegmentSubmission* call = nullptr;  ///< Null unless its target is a named segment.
  TimePoint submitted;
  TimePoint deadline;
  /// The registry's `removalCount()` when the buffers were last looked up.
  std::uint64_t removals_seen = 0;
  Phase phase = Phase::kUnresolved;
  TransportMask candidates = 0;  ///< The transports that claim both buffers.
  /// Further transports that may claim both later, since one end is still retrying.
  TransportMask future_candidates = 0;
};

/// One request, through all its attempts. Guarded by its batch's lock.
struct Task : TaskResolution {
  explicit Task(const TaskResolution& resolution = {}) : TaskResolution(resolution) {}

  Request request;
  /// Keeps `handle` alive. Null if the task copied an earlier task's resolution, or has a `call`.
  std::shared_ptr<SegmentHandle> handle_ref;
  TransportType transport = UNSPEC;
  TransportType started_on = UNSPEC;  ///< The first transport that was given the task.
  /// The transport that it has just left for speed, to which it can return if this one fails it.
  TransportType left_for_speed = UNSPEC;
  int failovers = 0;        ///< How often it has changed transport, for any reason.
  int failovers_spent = 0;  ///< Those that count against `max_failover_attempts`.
  /// Set if its last attempt ended only so that it could continue on another transport.
  std::optional<Handover> handover;
  /// So many of its first bytes were moved by earlier attempts, and are not part of this one.
  std::uint64_t finished_bytes = 0;
  int refreshes = 0;  ///< How many refreshes it has waited for while its range was unknown.
  OwnedSubBatch* sub_batch = nullptr;
  int sub_batch_index = 0;
  /// The task's offset within a merged request. It is unset unless the task was merged.
  std::optional<std::uint64_t> merge_offset;
  /// Whether the attempt was aborted only because another task in the same merged request was. That
  /// does not count as a failure of the path.
  bool merge_aborted = false;
  bool notifies = false;  ///< Whether a notification must follow it before its deadline.
  std::shared_ptr<ChecksumComparison> comparison;

  /// The status of the latest attempt, which becomes the task's status once the task has ended.
  TransferStatus status{PENDING, 0};
  TaskFailure failure;
  /// Why the engine has asked the transport to abort the task. It is empty if the engine has not.
  TaskFailure stop_reason;

  bool ended() const { return phase == Phase::kEnded; }
  MissedDeadlines::Demand demand() const {
    const bool on_gpu = (route.staged_local & ~maskOf(SHM)) != 0 || route.remote_gpu >= 0;
    return {
        {request.opcode, request.priority, on_gpu, notifies}, submitted, deadline, request.length};
  }
  AddressRange localRange() const { return rangeOf(request.source, request.length); }
  AddressRange remoteRange() const { return {request.target_offset, request.length}; }
};

/// Returns the terminal status that corresponds to a failure, or COMPLETED for none.
inline TransferStatusEnum statusFor(const TaskFailure& failure) {
  if (!failure) return COMPLETED;
  if (failure.reason == FailureReason::kTimeout) return TIMEOUT;
  return failure.reason == FailureReason::kCanceled ? CANCELED : FAILED;
}

}  // namespace moonquake
