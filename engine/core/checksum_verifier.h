#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "engine/core/memory_registry.h"
#include "engine/core/task_run.h"
#include "engine/transports/common/control_service.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// The state of comparing the checksums of one task's local and remote range. Thread-safe.
class ChecksumComparison {
 public:
  ChecksumComparison(const TaskRun& run, Closure on_end);

  /// Returns nullopt while the comparison is running, and an empty failure if the checksums match.
  std::optional<TaskFailure> outcome();
  /// After this returns, the comparison no longer reads the task's local buffer.
  void cancel();

 private:
  friend class ChecksumVerifier;

  void end(TaskFailure failure);

  const TaskRoute route_;
  const std::shared_ptr<PeerRef> peer_ = route_.peer->shared_from_this();
  const AddressRange local_;
  const std::uint64_t remote_;
  const Closure on_end_;
  std::uint64_t compared_ = 0;  ///< The bytes compared so far. Used only on the network executor.

  Mutex mutex_;
  std::optional<TaskFailure> outcome_ GUARDED_BY(mutex_);
};

/// Implements `verify_checksums`. It works above the transports, so it also catches a transport
/// that falsely reports success. As a target it answers checksum requests whatever the setting. It
/// hashes on the network executor, about one chunk per turn.
class ChecksumVerifier {
 public:
  ChecksumVerifier(ControlService& control, const MemoryRegistry& registry);

  /// Starts to verify a run of one task. Thread-safe. `on_end` runs on the network executor.
  std::shared_ptr<ChecksumComparison> start(const TaskRun& run, Closure on_end);

 private:
  using ComparisonPtr = std::shared_ptr<ChecksumComparison>;

  void enqueue(ComparisonPtr comparison);
  void processQueue();
  void compareChunk(const ComparisonPtr& comparison, std::uint64_t length);
  /// A file has no engine to hash the remote range, so this reads the range back.
  void hashFile(const TaskRoute& route, const ChecksumRequest& chunk, ChecksumCallback done);
  /// Hashes a local range. Returns an error if GPU memory could not be read.
  Status hash(const ChecksumRequest& chunk, Permission min_perm, ChecksumRequest::Reply& reply);

  ControlService& control_;
  const MemoryRegistry& registry_;
  std::deque<ComparisonPtr> queue_;
  std::vector<std::byte> gpu_read_buffer_;  ///< Holds GPU memory while it is hashed.
  DeferredWork deferred_work_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
