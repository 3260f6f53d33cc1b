#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "engine/core/memory_registry.h"
#include "engine/core/task.h"
#include "engine/transports/common/control_service.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// The comparison of one task's two ends. Thread-safe.
class Verification {
 public:
  Verification(const Task& task, Closure on_end);

  /// None while it goes on. No failure if the ends are the same.
  std::optional<Failure> outcome();
  /// Afterwards it does not read the task's local buffer.
  void cancel();

 private:
  friend class Verifier;

  void end(Failure failure);

  const Route route_;
  const std::shared_ptr<PeerRef> peer_ = route_.peer->shared_from_this();
  const Range local_;
  const std::uint64_t remote_;
  const TimePoint deadline_;
  const Closure on_end_;
  std::uint64_t compared_ = 0;  ///< Belongs to the network executor.

  Mutex mutex_;
  std::optional<Failure> outcome_ GUARDED_BY(mutex_);
};

/// Carries out `verify_checksums`, above the transports, so that it also catches one that lies. As
/// a target it always answers. It hashes on the network executor, a piece each turn.
class Verifier {
 public:
  Verifier(ControlService& control, const Registry& registry);

  /// Thread-safe. `on_end` runs on the network executor.
  std::shared_ptr<Verification> start(const Task& task, Closure on_end);

 private:
  using Job = std::shared_ptr<Verification>;

  void enqueue(Job job);
  void work();
  void comparePiece(const Job& job, std::uint64_t length);
  /// A file has no engine to hash its end, so the range is read back.
  void hashFile(const Route& route, const Checksum& piece, ChecksumCallback done);
  /// An error if a GPU would not give up the bytes.
  Status hash(const Checksum& piece, Permission least, Checksum::Reply& reply);

  ControlService& control_;
  const Registry& registry_;
  std::deque<Job> queue_;
  std::vector<std::byte> fetched_;  ///< From a GPU.
  Deferred work_;
  Lifetime lifetime_;
};

}  // namespace moonquake
