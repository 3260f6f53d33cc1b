#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <string>

#include "engine/control/messages.h"

namespace moonquake {

/// Why a task or a control call did not complete. It converts to false if there is no failure.
struct TaskFailure {
  FailureReason reason = FailureReason::kNone;
  std::string detail{};
  int nic = -1;
  int completion_status = 0;

  explicit operator bool() const { return reason != FailureReason::kNone; }
  /// Converts it for an API call that returns a status. The status is OK if there is no failure.
  Status toStatus() const;
};

/// Returns the failure, if any, for a handle that is bound to `expected` when the peer is now
/// `current`.
TaskFailure checkIdentity(const PeerIdentity& expected, const PeerIdentity& current);

/// Returns no failure if the status is OK.
TaskFailure failureUnless(const Status& status, FailureReason reason);
/// The failure for a target's reply that a range is stale, out of range or denied.
TaskFailure refusedByPeerFailure(FailureReason reason);
TaskFailure unregisteredByPeerFailure();
TaskFailure registeredAfterCallFailure();
TaskFailure timeoutFailure();
TaskFailure unregisteredFailure();
TaskFailure shutDownFailure();

}  // namespace moonquake
