#include "engine/transports/common/attempt.h"

#include <cassert>
#include <utility>

namespace moonquake {

Attempt::Attempt(std::span<const Request> requests, std::shared_ptr<const Closure> on_progress,
                 bool merge)
    : opcode(requests[0].opcode),
      priority(requests[0].priority),
      route(*requests[0].route),
      peer_(route.peer == nullptr ? nullptr : route.peer->shared_from_this()),
      on_progress_(std::move(on_progress)),
      first_task_(requests[0].task),
      extents_(requests.size() == 1 ? 0 : requests.size()),
      tasks_(extents_.size()) {
  const auto extent_of = [](const Request& request, std::uint64_t offset) {
    return Extent{static_cast<std::byte*>(request.source), request.target_offset, request.length,
                  offset};
  };
  if (tasks_.empty()) {
    lone_extent_ = extent_of(requests[0], 0);
    length_ = longest_extent_ = lone_extent_.length;
    return;
  }
  std::uint64_t offset = 0;
  std::uint64_t longest = 0;
  Extent* end = extents_.data();
  for (TaskProgress* task = tasks_.data(); const Request& request : requests) {
    if (merge && offset > 0 && request.source == end[-1].local + end[-1].length &&
        request.target_offset == end[-1].remote + end[-1].length) {
      end[-1].length += request.length;
    } else {
      *end++ = extent_of(request, offset);
    }
    longest = std::max(longest, end[-1].length);
    task->end = offset += request.length;
    task++->unfinished_bytes.store(request.length, std::memory_order_relaxed);
  }
  extents_.resize(end - extents_.data());
  length_ = offset;
  longest_extent_ = longest;
}

std::uint64_t Attempt::taskBytesBefore(std::size_t task, std::uint64_t offset) const {
  if (tasks_.empty()) return std::min(offset, length_);
  return std::clamp(offset, taskBegin(task), tasks_[task].end) - taskBegin(task);
}

std::size_t Attempt::taskAt(std::uint64_t offset) const {
  return std::ranges::upper_bound(tasks_, offset, {}, &TaskProgress::end) - tasks_.begin();
}

TransferStatus Attempt::status() const {
  const TransferStatusEnum status = status_;
  return {status, completed_bytes_.load(std::memory_order_relaxed)};
}

TransferStatus Attempt::taskStatus(std::size_t task, std::size_t& count) const {
  count = std::min(count, taskCount() - task);
  // Once this is terminal, no task changes any more.
  const TransferStatus whole = status();
  if (tasks_.empty()) return whole;
  const std::uint64_t bytes = tasks_[task].end - taskBegin(task);
  if (whole.s == COMPLETED) return {COMPLETED, bytes};

  const auto unfinished = [this](std::size_t index) {
    return tasks_[index].unfinished_bytes.load(std::memory_order_acquire);
  };
  const std::uint64_t remaining = unfinished(task);
  const bool completed = remaining == 0;
  const std::size_t limit = task + count;
  const std::size_t scan_end =
      completed ? limit : std::min(limit, completed_end_.load(std::memory_order_relaxed));
  std::size_t end = task + 1;
  while (end < scan_end && (unfinished(end) == 0) == completed) ++end;
  if (end < scan_end) count = end - task;
  return {completed ? COMPLETED : whole.s, bytes - remaining};
}

void Attempt::fail(const TaskFailure& cause) {
  if (!active()) return;
  failure_ = cause;
  finishIfDrained();
}

void Attempt::emitStartEvents(const EventReporter& reporter, std::uint64_t offset,
                              std::uint64_t bytes, TransportType type, int nic) {
  if (is_step_ || !reporter.wantsTaskEvents()) return;
  for (std::size_t task = taskAt(offset); task <= taskAt(offset + bytes - 1); ++task) {
    if (!std::exchange(tasks_.empty() ? lone_task_started_ : tasks_[task].started, true))
      reporter.emit(route.startEvent(first_task_ + task, type, nic));
  }
}

void Attempt::onSliceSent() {
  assert(active());
  ++slices_in_flight_;
}

void Attempt::onSliceCompleted(std::uint64_t offset, std::uint64_t bytes) {
  const std::uint64_t completed = completed_bytes_.load(std::memory_order_relaxed) + bytes;
  completed_bytes_.store(completed, std::memory_order_relaxed);
  // The last bytes complete the attempt, and so all its tasks.
  const bool any_task_completed =
      !tasks_.empty() && !canceled_ && completed < length_ && creditTasks(offset, bytes);
  onSliceReturned();
  if (any_task_completed && status_ == PENDING && *on_progress_) (*on_progress_)();
}

bool Attempt::creditTasks(std::uint64_t offset, std::uint64_t bytes) {
  const std::uint64_t end = offset + bytes;
  TaskProgress* const first = tasks_.data();
  std::size_t completed_end = 0;
  for (TaskProgress* task = first + taskAt(offset); offset < end; offset = task++->end) {
    const std::uint32_t remaining = task->unfinished_bytes.load(std::memory_order_relaxed) -
                                    (std::min(end, task->end) - offset);
    task->unfinished_bytes.store(remaining, std::memory_order_release);
    if (remaining == 0) completed_end = task - first + 1;
  }
  if (completed_end > completed_end_.load(std::memory_order_relaxed))
    completed_end_.store(completed_end, std::memory_order_relaxed);
  return completed_end > 0;
}

void Attempt::onSliceReturned() {
  assert(slices_in_flight_ > 0);
  --slices_in_flight_;
  finishIfDrained();
  signalIfDrained();
}

void Attempt::onSliceClosing() {
  ++slices_closing_;
  signalIfDrained();
}

PendingStop Attempt::drain() {
  assert(!active());
  if (!drained_) drained_ = std::make_shared<PendingStop::Source>();
  signalIfDrained();
  return PendingStop(drained_);
}

void Attempt::signalIfDrained() {
  if (drained_ && slices_in_flight_ == slices_closing_) drained_->onStopped();
}

void Attempt::finishIfDrained() {
  if (slices_in_flight_ > 0) return;
  if (completed_bytes_.load(std::memory_order_relaxed) == length_ && !canceled_) {
    status_ = COMPLETED;
  } else if (failure_.reason == FailureReason::kTimeout) {
    status_ = TIMEOUT;
  } else if (failure_) {
    status_ = failure_.reason == FailureReason::kCanceled ? CANCELED : FAILED;
  } else {
    return;
  }
  if (*on_progress_) (*on_progress_)();
}

std::uint64_t Slice::bytesWithin(std::uint64_t max_bytes, std::size_t max_extents) const {
  const std::uint64_t limit = offset + std::min(length, max_bytes);
  // These are the extents that could follow the first. The slice ends where one of them begins.
  std::span<const Extent> later = attempt->extents().subspan(extent + 1);
  later = later.first(std::min(later.size(), max_extents));
  const auto beyond = std::ranges::upper_bound(later, limit, {}, &Extent::offset);
  if (beyond == later.begin()) return limit - offset;
  const bool takes_all =
      length <= max_bytes && (beyond != later.end() || later.size() < max_extents);
  return takes_all ? length : std::prev(beyond)->offset - offset;
}

Slice Slice::splitFront(std::uint64_t bytes) {
  Slice head{attempt, offset, bytes, extent};
  offset += bytes;
  length -= bytes;
  const std::span<const Extent> extents = attempt->extents();
  while (extents[extent].offset + extents[extent].length <= offset) ++extent;
  return head;
}

}  // namespace moonquake
