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

Status Failure::toStatus() const {
  if (!*this) return {};
  return Status(codeOf(reason), detail).withContext(toString(reason));
}

Failure checkIdentity(const Identity& bound, const Identity& current) {
  if (bound.incarnation != current.incarnation) {
    return {FailureReason::kStale, "the peer has restarted; open its segment again"};
  }
  if (bound.admission != current.admission) {
    return {FailureReason::kFenced, "the peer has fenced this engine; open its segment again"};
  }
  return {};
}

Failure withdrawnByPeerFailure() {
  return {FailureReason::kStale, "the peer has unregistered that buffer; open its segment again"};
}

Failure failureUnless(const Status& status, FailureReason reason) {
  return status.ok() ? Failure{} : Failure{reason, status.message()};
}

Failure refusedByPeerFailure(FailureReason reason) {
  if (reason == FailureReason::kStale) return withdrawnByPeerFailure();
  if (reason == FailureReason::kOutOfRange) {
    return {reason, "the range is not inside the peer's buffer"};
  }
  return {FailureReason::kDenied, "the peer's buffer does not permit it"};
}

Failure newerThanCallFailure() {
  return {FailureReason::kStale,
          "the peer restarted, or registered that memory anew, during the call or too shortly "
          "before it to tell over so slow a path"};
}

Failure timeoutFailure() { return {FailureReason::kTimeout, "its deadline passed"}; }

Failure unregisteredFailure() {
  return {FailureReason::kUnregistered, "the local buffer was unregistered"};
}

Failure shutDownFailure() { return {FailureReason::kCanceled, "the engine has shut down"}; }

}  // namespace moonquake
