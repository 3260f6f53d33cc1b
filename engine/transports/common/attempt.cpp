#include "engine/transports/common/attempt.h"

#include <cassert>
#include <utility>

namespace moonquake {

Job::Job(const Request& request, std::shared_ptr<const Closure> on_end)
    : opcode(request.opcode),
      local(static_cast<std::byte*>(request.source)),
      remote(request.target_offset),
      length(request.length),
      priority(request.priority),
      route(*request.route),
      peer_(route.peer == nullptr ? nullptr : route.peer->shared_from_this()),
      on_end_(std::move(on_end)) {}

TransferStatus Job::status() const {
  const TransferStatusEnum status = status_;
  return {status, landed_bytes_.load(std::memory_order_relaxed)};
}

void Job::doom(const Failure& cause) {
  if (!wanted()) return;
  failure_ = cause;
  endIfDue();
}

bool Job::sliceSent() {
  assert(wanted());
  ++in_flight_;
  return !std::exchange(started_, true);
}

void Job::sliceLanded(std::uint64_t bytes) {
  landed_bytes_.fetch_add(bytes, std::memory_order_relaxed);
  sliceReturned();
}

void Job::sliceReturned() {
  assert(in_flight_ > 0);
  --in_flight_;
  endIfDue();
}

void Job::endIfDue() {
  if (in_flight_ > 0) return;
  if (landed_bytes_.load(std::memory_order_relaxed) == length) {
    status_ = COMPLETED;
  } else if (failure_.reason == FailureReason::kTimeout) {
    status_ = TIMEOUT;
  } else if (failure_) {
    status_ = failure_.reason == FailureReason::kCanceled ? CANCELED : FAILED;
  } else {
    return;
  }
  if (*on_end_) (*on_end_)();
}

}  // namespace moonquake
