#include "engine/control/task_failure.h"

namespace moonquake {
namespace {

Status::Code codeOf(FailureReason reason) {
  switch (reason) {
    case FailureReason::kTimeout:
      return Status::Code::kTimeout;
    case FailureReason::kOutOfRange:
    case FailureReason::kDenied:
    case FailureReason::kUnregistered:
      return Status::Code::kInvalidArgument;
    case FailureReason::kTransport:
    case FailureReason::kCorrupt:
      return Status::Code::kInternalError;
    default:
      return Status::Code::kUnavailable;
  }
}

}  // namespace

Status TaskFailure::toStatus() const {
  if (!*this) return {};
  return Status(codeOf(reason), detail).withContext(toString(reason));
}

TaskFailure checkIdentity(const PeerIdentity& expected, const PeerIdentity& current) {
  if (expected.incarnation != current.incarnation) {
    return {FailureReason::kStale, "the peer has restarted; open its segment again"};
  }
  if (expected.admission != current.admission) {
    return {FailureReason::kFenced, "the peer has fenced this engine; open its segment again"};
  }
  return {};
}

TaskFailure unregisteredByPeerFailure() {
  return {FailureReason::kStale, "the peer has unregistered that buffer; open its segment again"};
}

TaskFailure failureUnless(const Status& status, FailureReason reason) {
  return status.ok() ? TaskFailure{} : TaskFailure{reason, status.message()};
}

TaskFailure refusedByPeerFailure(FailureReason reason) {
  if (reason == FailureReason::kStale) return unregisteredByPeerFailure();
  if (reason == FailureReason::kOutOfRange) {
    return {reason, "the range is not inside the peer's buffer"};
  }
  return {FailureReason::kDenied, "the peer's buffer does not permit it"};
}

TaskFailure registeredAfterCallFailure() {
  return {FailureReason::kStale,
          "the peer restarted, or registered that memory anew, during the call or too shortly "
          "before it to tell over so slow a path"};
}

TaskFailure timeoutFailure() { return {FailureReason::kTimeout, "its deadline passed"}; }

TaskFailure unregisteredFailure() {
  return {FailureReason::kUnregistered, "the local buffer was unregistered"};
}

TaskFailure shutDownFailure() { return {FailureReason::kCanceled, "the engine has shut down"}; }

}  // namespace moonquake
