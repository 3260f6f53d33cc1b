#pragma once

#include <memory>
#include <optional>

#include "engine/core/memory_registry.h"
#include "engine/core/range_hasher.h"
#include "engine/core/task_run.h"
#include "engine/transports/common/control_service.h"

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
  const std::shared_ptr<AccessPermit> permit_ = std::make_shared<AccessPermit>();
  std::uint64_t compared_ = 0;  ///< The bytes compared so far. Used only on the network executor.

  Mutex mutex_;
  std::optional<TaskFailure> outcome_ GUARDED_BY(mutex_);
};

/// Implements `verify_checksums`. It works above the transports, so it also catches a transport
/// that falsely reports success. As a target it answers checksum requests whatever the setting.
class ChecksumVerifier {
 public:
  ChecksumVerifier(ControlService& control, const MemoryRegistry& registry);

  /// Starts to verify a run of one task. Thread-safe. `on_end` runs on the network executor.
  std::shared_ptr<ChecksumComparison> start(const TaskRun& run, Closure on_end);

 private:
  using ComparisonPtr = std::shared_ptr<ChecksumComparison>;

  void compareNextChunk(const ComparisonPtr& comparison);
  void hashRemote(const ComparisonPtr& comparison, const ChecksumRequest& chunk,
                  ChecksumCallback done);
  /// A file has no engine to hash the remote range, so this reads the range back.
  void hashFile(const TaskRoute& route, const ChecksumRequest& chunk, ChecksumCallback done);

  ControlService& control_;
  RangeHasher hasher_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
