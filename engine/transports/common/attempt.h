#pragma once

#include <moonquake/transport.h>

#include <atomic>
#include <cstddef>
#include <memory>

#include "engine/control/task_route.h"
#include "engine/platform/topology/location.h"

namespace moonquake {

/// Whether a peer may read it or, with `writes`, write it.
constexpr bool permits(Permission perm, bool writes) {
  return perm == kGlobalReadWrite || (perm == kGlobalReadOnly && !writes);
}

/// A registered buffer, as one transport holds it. A transport that pins memory derives from it.
struct ServedBuffer {
  explicit ServedBuffer(const BufferDesc& desc)
      : base(desc.addr), length(desc.length), perm(desc.perm), gpu(gpuOf(desc.location)) {}
  virtual ~ServedBuffer() = default;
  /// Takes it from the devices, before it is destroyed. After an error it is called again later.
  virtual Status unpin() { return {}; }

  bool holds(std::uint64_t address, std::uint64_t bytes) const {
    const std::uint64_t offset = address - base;
    return offset < length && bytes <= length - offset;
  }

  std::uint64_t base;
  std::uint64_t length;
  Permission perm;
  int gpu;                   ///< -1 for the host's memory.
  bool staged = false;       ///< As in BufferDesc.
  bool source_only = false;  ///< Whether it can only be a request's local end.
};

/// One attempt at a task, in a network transport. It ends only when none of its slices is in
/// flight, which is what makes a terminal status final.
///
/// Any thread may read the constants and `status`, and `failure` once the status is terminal. The
/// rest belongs to the network executor.
class Job {
 public:
  Job(const Request& request, std::shared_ptr<const Closure> on_end);

  const Request::OpCode opcode;
  std::byte* const local;
  const std::uint64_t remote;
  const std::uint64_t length;
  const Priority priority;
  const Route route;
  /// Valid until the job is doomed or has ended.
  const ServedBuffer* buffer = nullptr;
  int flush_gpu = -1;  ///< Its destination's, if that may not yet show what a NIC wrote.

  TransferStatus status() const;
  const Failure& failure() const { return failure_; }

  /// Whether more of it should be sent.
  bool wanted() const { return !failure_ && status_ == PENDING; }
  /// Whether it has failed, and waits for its slices to come back.
  bool draining() const { return failure_ && status_ == PENDING; }
  /// Fails it, as soon as no slice is in flight. The first cause sticks.
  void doom(const Failure& cause);

  /// For a step of another job, whose start has been reported.
  void markStarted() { started_ = true; }
  /// True the first time.
  bool sliceSent();
  void sliceLanded(std::uint64_t bytes);
  void sliceReturned();

 private:
  void endIfDue();

  const std::shared_ptr<PeerRef> peer_;
  const std::shared_ptr<const Closure> on_end_;
  std::atomic<TransferStatusEnum> status_{PENDING};
  std::atomic<std::uint64_t> landed_bytes_{0};
  Failure failure_;
  std::uint32_t in_flight_ = 0;
  bool started_ = false;
};

/// A part of a job.
struct Slice {
  std::shared_ptr<Job> job;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  std::byte* local() const { return job->local + offset; }
  std::uint64_t remote() const { return job->remote + offset; }
  bool writes() const { return job->opcode == Request::WRITE; }
};

}  // namespace moonquake
