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
      first_task_(requests[0].task) {
  if (requests.size() > 1)
    task_storage_ = std::make_unique_for_overwrite<Extent[]>(requests.size());
  Extent* task = task_storage_ ? task_storage_.get() : &lone_task_;
  extents_ = tasks_ = {task, requests.size()};
  std::uint64_t offset = 0;
  std::uint64_t longest = 0;
  for (const Request& request : requests) {
    const std::uint64_t length = request.length;
    *task++ = {static_cast<std::byte*>(request.source), request.target_offset, length, offset};
    offset += length;
    longest = std::max(longest, length);
  }
  length_ = offset;
  longest_extent_ = longest;
  if (merge && task_storage_) mergeExtents();
}

void Attempt::mergeExtents() {
  for (const Extent& task : tasks_) {
    Extent* last = merged_.empty() ? nullptr : &merged_.back();
    if (last != nullptr && task.local == last->local + last->length &&
        task.remote == last->remote + last->length) {
      longest_extent_ = std::max(longest_extent_, last->length += task.length);
    } else {
      merged_.push_back(task);
    }
  }
  extents_ = merged_;
}

std::uint64_t Attempt::taskBytesBefore(std::size_t task, std::uint64_t offset) const {
  return std::min(offset - std::min(offset, tasks_[task].offset), tasks_[task].length);
}

std::size_t Attempt::taskAt(std::uint64_t offset) const {
  return std::ranges::upper_bound(tasks_, offset, {}, &Extent::offset) - tasks_.begin() - 1;
}

TransferStatus Attempt::status() const {
  const TransferStatusEnum status = status_;
  return {status, completed_bytes_.load(std::memory_order_relaxed)};
}

TransferStatus Attempt::taskStatus(std::size_t task, std::size_t& count) const {
  count = std::min(count, taskCount() - task);
  // Once this is terminal, no task changes any more.
  const TransferStatus whole = status();
  if (taskCount() == 1) return whole;
  const Extent& own = tasks_[task];
  if (whole.s == COMPLETED) return {COMPLETED, own.length};

  const CompletedBytes::Stretch head = completed_.from(own.offset);
  const std::uint64_t done = head.completed ? std::min(head.end - own.offset, own.length) : 0;
  // The completed tasks lie within one completed stretch, and the others touch the same gap.
  std::size_t end = task + 1;
  if (done == own.length) {
    end = head.end == length_ ? taskCount() : taskAt(head.end);
  } else if (const auto gap = head.completed ? completed_.from(head.end) : head; !gap.completed) {
    end = gap.end == UINT64_MAX ? taskCount() : taskAt(gap.end - 1) + 1;
  }
  count = std::min(count, end - task);
  return {done == own.length ? COMPLETED : whole.s, done};
}

void Attempt::fail(const TaskFailure& cause) {
  if (!active()) return;
  failure_ = cause;
  finishIfDrained();
}

void Attempt::emitStartEvents(const EventReporter& reporter, std::uint64_t offset,
                              std::uint64_t bytes, TransportType type, int nic) {
  if (is_step_ || !reporter.wantsTaskEvents()) return;
  started_.resize(taskCount());
  for (std::size_t task = taskAt(offset), last = taskAt(offset + bytes - 1); task <= last; ++task) {
    if (started_[task]) continue;
    started_[task] = true;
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
  const bool may_complete_tasks = taskCount() > 1 && !canceled_ && completed < length_;
  if (may_complete_tasks) completed_.add(offset, offset + bytes);
  onSliceReturned();
  if (may_complete_tasks && status_ == PENDING && *on_progress_) (*on_progress_)();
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
  const std::span<const Extent> later = attempt->extents().subspan(extent + 1);
  if (later.empty() || later[0].offset > offset) return head;
  extent += std::ranges::upper_bound(later, offset, {}, &Extent::offset) - later.begin();
  return head;
}

}  // namespace moonquake
