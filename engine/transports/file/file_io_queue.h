#pragma once

#include <algorithm>
#include <list>
#include <memory>

#include "engine/transports/common/slice_queue.h"
#include "engine/transports/file/group_fsync.h"
#include "engine/transports/file/io_ring.h"
#include "engine/transports/file/open_file.h"

namespace moonquake::file {

/// Queues the reads and writes of one file, from all of its handles. Belongs to the network
/// executor.
///
/// The kernel cannot be forced to abandon a disk operation, so such operations use a temporary
/// buffer, and never a task's own. Only a read that the page cache serves at once goes directly to
/// the task's buffer. A task can therefore end at any moment. A write that it leaves in flight
/// blocks every slice that overlaps it.
class FileIoQueue {
 public:
  FileIoQueue(const EngineRuntime& runtime, IoRing& ring);

  void add(const std::shared_ptr<Attempt>& attempt);
  /// Starts slices until their cost, in bytes, reaches `budget`. Returns that cost.
  std::uint64_t advance(std::uint64_t budget);
  void failIf(const std::function<bool(const Attempt&)>& condition, const TaskFailure& cause);
  /// The queue may be destroyed only when it is idle, or after the ring has been destroyed.
  bool idle() {
    return in_flight_.empty() && sync_.idle() && !has_deferred_ && waiting_.front() == nullptr;
  }
  /// Whether the kernel has a write in flight, which may still change the file.
  bool writing() const { return std::ranges::any_of(in_flight_, &Slice::isWrite); }

 private:
  bool overlapsAbandonedWrite(const Slice& slice) const;
  void start(Slice slice);
  /// `result` is a byte count, or a negated errno.
  void onIoCompleted(Slice slice, std::int64_t result);
  void onSynced(const Slice& slice);

  const EngineRuntime& runtime_;
  IoRing& ring_;
  SliceQueue waiting_;
  /// Whether some slices wait for an abandoned write that they overlap.
  bool has_deferred_ = false;
  /// The slices that the kernel has. Their attempts do not count them as in flight, since the
  /// kernel has no access to an attempt's buffer.
  std::list<Slice> in_flight_;
  std::uint64_t bytes_in_flight_ = 0;
  GroupFsync sync_;
};

}  // namespace moonquake::file
