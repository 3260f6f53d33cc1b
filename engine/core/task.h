#pragma once

#include <moonquake/transport.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/control/task_route.h"
#include "engine/core/segment_handle.h"
#include "engine/util/address_range.h"

namespace moonquake {

struct Leg;
class NamedCall;
class Verification;

/// What is found out about a request as it is submitted.
struct Plan {
  enum class Phase : std::uint8_t {
    kWaiting,     ///< It is by name, and its call has not started it, or will start it again.
    kRejected,    ///< It waited, and its call has just failed it.
    kUnresolved,  ///< Its handle is asking the peer about its range.
    kReady,       ///< About to be handed to `transport`.
    kRunning,
    kVerifying,  ///< Its transport has reported COMPLETED, and its ends are being compared.
    kFaulted,    ///< An attempt has failed, and it may yet fail over.
    kEnded,
  };

  Route route;
  Handle* handle = nullptr;   ///< Held by a task of the same submission, or by its call.
  NamedCall* call = nullptr;  ///< Null unless its target is a named segment.
  TimePoint submitted;
  TimePoint deadline;
  std::uint64_t removals_seen = 0;  ///< The registry's count, when its buffers were last looked up.
  Phase phase = Phase::kUnresolved;
  TransportMask candidates = 0;  ///< Transports that claim both buffers.
  TransportMask awaited = 0;     ///< Others that may yet, since an end is still trying to add one.
};

/// One request, through all its attempts. Guarded by its batch's lock.
struct Task : Plan {
  explicit Task(const Plan& plan = {}) : Plan(plan) {}

  Request request;
  std::shared_ptr<Handle> hold;  ///< On its handle, unless it shares an earlier task's plan.
  TransportType transport = UNSPEC;
  TransportMask failed_on = 0;  ///< Those that tried and failed, as opposed to having no path.
  int failovers = 0;
  int refreshes = 0;  ///< That it has waited for, while its range was unknown.
  Leg* leg = nullptr;
  int index_in_leg = 0;
  /// Where it begins in its leg's request, if it was merged with others.
  std::optional<std::uint64_t> merged_at;
  /// Its attempt was stopped for the sake of another task in it, which is no fault of the path.
  bool displaced = false;
  std::shared_ptr<Verification> verification;

  /// Of the last attempt; once it has ended, of the task.
  TransferStatus status{PENDING, 0};
  Failure failure;
  /// Why the engine has asked the transport to stop it, if it has.
  Failure stopping;

  bool ended() const { return phase == Phase::kEnded; }
  Range localRange() const { return rangeOf(request.source, request.length); }
  Range remoteRange() const { return {request.target_offset, request.length}; }
};

/// The terminal status that goes with a failure.
inline TransferStatusEnum statusFor(const Failure& failure) {
  if (!failure) return COMPLETED;
  if (failure.reason == FailureReason::kTimeout) return TIMEOUT;
  return failure.reason == FailureReason::kCanceled ? CANCELED : FAILED;
}

}  // namespace moonquake
