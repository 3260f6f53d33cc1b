#pragma once

#include <algorithm>
#include <list>
#include <memory>

#include "engine/transports/common/slice_queue.h"
#include "engine/transports/file/group_fsync.h"
#include "engine/transports/file/io_ring.h"
#include "engine/transports/file/open_file.h"

namespace moonquake::file {

/// The work for one file, through whatever handles. Belongs to the network executor.
///
/// The kernel cannot be made to give up a disk operation, so it is never lent a task's buffer for
/// one: only a read that the page cache answers at once goes there directly. A task can therefore
/// end at any moment. A write that it leaves behind holds up whatever overlaps it.
class FileQueue {
 public:
  FileQueue(const Runtime& runtime, Ring& ring);

  void add(const std::shared_ptr<Job>& job);
  /// Starts what it can, until that has cost `budget`. Returns the cost, which counts bytes.
  std::uint64_t advance(std::uint64_t budget);
  void doomIf(const std::function<bool(const Job&)>& test, const Failure& cause);
  /// It must not be destroyed otherwise, unless the ring has been.
  bool idle() {
    return flights_.empty() && sync_.idle() && !held_up_ && waiting_.front() == nullptr;
  }
  /// Whether the kernel has a write that may yet change the file.
  bool writing() const { return std::ranges::any_of(flights_, &Slice::writes); }

 private:
  bool overlapsAbandonedWrite(const Slice& slice) const;
  void start(Slice slice);
  /// `result` is a count of bytes, or minus an errno.
  void settle(Slice slice, std::int64_t result);
  void onSynced(const Slice& slice);

  const Runtime& runtime_;
  Ring& ring_;
  SliceQueue waiting_;
  bool held_up_ = false;  ///< Some are set aside.
  /// With the kernel. Their jobs do not count them, since they have no hold on a job's buffer.
  std::list<Slice> flights_;
  std::uint64_t bytes_in_flight_ = 0;
  GroupSync sync_;
};

}  // namespace moonquake::file
