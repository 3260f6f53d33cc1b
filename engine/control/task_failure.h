// Why a task or an errand did not complete.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <string>

#include "engine/control/messages.h"

namespace moonquake {

struct Failure {
  FailureReason reason = FailureReason::kNone;
  std::string detail{};
  int nic = -1;
  int completion_status = 0;

  explicit operator bool() const { return reason != FailureReason::kNone; }
  /// For a call that returns a status. OK if there is no failure.
  Status toStatus() const;
};

/// Why a handle on `bound` is of no use with a peer that is now `current`, if it is not.
Failure checkIdentity(const Identity& bound, const Identity& current);

/// None if the status is OK.
Failure failureUnless(const Status& status, FailureReason reason);
/// For a target's answer that a range is stale, out of range or else denied.
Failure refusedByPeerFailure(FailureReason reason);
Failure withdrawnByPeerFailure();
Failure newerThanCallFailure();
Failure timeoutFailure();
Failure unregisteredFailure();
Failure shutDownFailure();

}  // namespace moonquake
