#pragma once

#include <moonquake/transport.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/control/task_route.h"
#include "engine/platform/topology/location.h"
#include "engine/transports/common/completed_bytes.h"
#include "engine/util/event_reporter.h"
#include "engine/util/pending_stop.h"

namespace moonquake {

/// Returns whether a peer may read a buffer with this permission or, if `is_write`, write it.
constexpr bool permits(Permission perm, bool is_write) {
  return perm == kGlobalReadWrite || (perm == kGlobalReadOnly && !is_write);
}

/// One transport's record of a registered buffer. A transport that pins memory derives from it.
struct TransportBuffer {
  explicit TransportBuffer(const BufferDesc& desc)
      : base(desc.addr), length(desc.length), perm(desc.perm), gpu(gpuOf(desc.location)) {}
  virtual ~TransportBuffer() = default;
  /// Deregisters the buffer from the devices, before it is destroyed. After an error it is called
  /// again later.
  virtual Status unpin() { return {}; }

  bool contains(std::uint64_t address, std::uint64_t bytes) const {
    const std::uint64_t offset = address - base;
    return offset < length && bytes <= length - offset;
  }

  std::uint64_t base;
  std::uint64_t length;
  Permission perm;
  int gpu;              ///< The GPU that holds it, or -1 for host memory.
  bool staged = false;  ///< Whether transfers reach it only through a bounce buffer.
  bool unpin_may_block = true;
  bool source_only = false;  ///< Whether it can only be the local end of a request.
};

/// A choice among the two buffers of a request.
struct GpuEnds {
  bool local = false;
  bool remote = false;

  bool any() const { return local || remote; }
  void operator|=(GpuEnds other) { *this = {local || other.local, remote || other.remote}; }
};

/// Bytes that are contiguous in both buffers.
struct Extent {
  std::byte* local;
  std::uint64_t remote;
  std::uint64_t length;
  std::uint64_t offset;  ///< Its place among the bytes of its attempt.
};

/// One attempt at a run of tasks, on one built-in transport. Its bytes are those of its tasks, one
/// after the other. A task completes as soon as its own bytes have. The other tasks end with the
/// attempt, when none of its slices is in flight, which is what makes a terminal status final.
///
/// Any thread may read the constant members and the statuses, and `failure` and `handover` once the
/// attempt's status is terminal. Everything else belongs to the network executor.
class Attempt {
 public:
  /// The requests must share their route. With `merge`,
  /// requests that are contiguous share an extent. `on_progress` runs when any task has ended.
  Attempt(std::span<const Request> requests, std::shared_ptr<const Closure> on_progress,
          bool merge = false);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  const Request::OpCode opcode;
  const Priority priority;
  const TaskRoute route;
  /// The local buffer. The pointer is valid until the attempt has failed or ended.
  const TransportBuffer* buffer = nullptr;
  /// The destination GPU if it needs a flush to see what a NIC wrote, or else -1.
  int flush_gpu = -1;
  /// The ends that must be staged although the route does not say so, since no NIC reaches them.
  GpuEnds staged;
  std::optional<Handover> handover;
  /// Once it has failed, the time at which the connections that still hold its slices are closed.
  TimePoint drain_until = TimePoint::max();

  std::span<const Extent> extents() const { return extents_; }
  std::uint64_t length() const { return length_; }
  std::uint64_t longestExtent() const { return longest_extent_; }
  std::size_t taskCount() const { return tasks_.size(); }
  /// Returns how many of the task's bytes lie before that offset in the attempt.
  std::uint64_t taskBytesBefore(std::size_t task, std::uint64_t offset) const;

  TransferStatus status() const;
  /// Returns one task's status, and lowers `count` to the number of tasks from there on that share
  /// it.
  TransferStatus taskStatus(std::size_t task, std::size_t& count) const;
  const TaskFailure& failure() const { return failure_; }

  /// Returns whether more of its slices should be sent.
  bool active() const { return !failure_ && status_ == PENDING; }
  /// Returns whether it has failed and is waiting for its slices in flight.
  bool draining() const { return failure_ && status_ == PENDING; }
  /// Fails the attempt, which ends as soon as no slice is in flight. The first cause sticks.
  void fail(const TaskFailure& cause);

  /// Keeps an active attempt's tasks from completing while it drains, which may be well after the
  /// user has cancelled one. It must then be failed.
  void markCanceled() { canceled_ = canceled_ || active(); }

  /// Marks it as one step of another attempt. A step has no start event, and never moves by itself.
  void markAsStep() { is_step_ = true; }
  bool isStep() const { return is_step_; }
  /// Reports the start of each task that has a byte in that range, unless it has been reported.
  void emitStartEvents(const EventReporter& reporter, std::uint64_t offset, std::uint64_t bytes,
                       TransportType type, int nic = -1);
  /// Counts a slice as in flight.
  void onSliceSent();
  /// The slice's bytes have reached their destination.
  void onSliceCompleted(std::uint64_t offset, std::uint64_t bytes);
  /// The slice is no longer in flight, and did not complete.
  void onSliceReturned();
  /// A slice counts as in flight, though on no open connection, between these two calls.
  void onSliceClosing();
  void onSliceStopped() { --slices_closing_; }
  /// The result stops when no slice of this failed attempt is on an open connection.
  PendingStop drain();

 private:
  void mergeExtents();
  /// Returns the task that holds the byte at that offset, or the last one.
  std::size_t taskAt(std::uint64_t offset) const;
  void finishIfDrained();
  void signalIfDrained();

  const std::shared_ptr<PeerRef> peer_;
  const std::shared_ptr<const Closure> on_progress_;
  const std::size_t first_task_;  ///< The index in the batch of its first task.
  std::uint64_t length_ = 0;
  std::uint64_t longest_extent_ = 0;
  Extent lone_task_{};
  std::unique_ptr<Extent[]> task_storage_;  ///< It is null for a lone task.
  std::span<const Extent> tasks_;
  std::vector<Extent> merged_;
  std::span<const Extent> extents_;  ///< Either `tasks_` or `merged_`.
  CompletedBytes completed_;         ///< It is not used for a lone task.
  std::vector<bool> started_;        ///< For each task, whether its start has been reported.
  std::atomic<TransferStatusEnum> status_{PENDING};
  std::atomic<std::uint64_t> completed_bytes_{0};
  TaskFailure failure_;
  std::uint32_t slices_in_flight_ = 0;
  std::uint32_t slices_closing_ = 0;
  std::shared_ptr<PendingStop::Source> drained_;  ///< Null until `drain` is called.
  bool canceled_ = false;
  bool is_step_ = false;
};

/// A range of an attempt's bytes: the unit that a connection sends. It is contiguous in memory if
/// it lies within one extent, and scattered otherwise.
struct Slice {
  std::shared_ptr<Attempt> attempt;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  std::size_t extent = 0;  ///< The extent in which it begins.

  /// These give its first byte.
  std::byte* local() const { return front().local; }
  std::uint64_t remote() const { return front().remote; }
  bool isWrite() const { return attempt->opcode == Request::WRITE; }

  /// Returns its leading bytes, as far as they are contiguous.
  Extent front() const {
    const Extent& whole = attempt->extents()[extent];
    const std::uint64_t skipped = offset - whole.offset;
    return {whole.local + skipped, whole.remote + skipped, std::min(length, whole.length - skipped),
            offset};
  }
  /// Calls `visit` with each contiguous part, in order.
  template <typename Visit>
  void forEachExtent(Visit visit) const {
    Extent part = front();
    const std::uint64_t end = offset + length;
    for (const Extent* next = &attempt->extents()[extent]; part.offset + part.length < end;
         part = *++next)
      visit(part);
    part.length = end - part.offset;
    visit(part);
  }
  /// Returns how many leading bytes to take for a scattered slice of at most `max_bytes` and
  /// `max_extents`. It cuts an extent only if that is the first.
  std::uint64_t bytesWithin(std::uint64_t max_bytes, std::size_t max_extents) const;
  /// Removes and returns the leading bytes, which must be fewer than all.
  Slice splitFront(std::uint64_t bytes);

  /// Its bytes have reached their destination.
  void complete() const { attempt->onSliceCompleted(offset, length); }
};

}  // namespace moonquake
