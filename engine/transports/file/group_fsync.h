#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <set>

#include "engine/transports/common/attempt.h"
#include "engine/transports/file/io_ring.h"
#include "engine/transports/file/open_file.h"

namespace moonquake::file {

/// Group commit for one file: it delays the completion of writes that are in the page cache until
/// an `fdatasync` has covered them. One sync runs at a time, for all the writes that have
/// accumulated through one handle.
///
/// Linux reports a write-back error once for each open file, to whichever sync or (on NFS) write
/// comes first, and does not say which pages were lost. So a write is synced through the descriptor
/// that made it, and any error fails every write that has begun and is not complete. Belongs to the
/// network executor.
class GroupFsync {
 public:
  /// `on_synced` gets each slice once it is durable. `on_error` must fail the attempts whose writes
  /// the kernel still has.
  GroupFsync(Env& env, IoRing& ring, std::function<void(Slice)> on_synced,
             std::function<void(const TaskFailure&)> on_error)
      : env_(env), ring_(ring), on_synced_(std::move(on_synced)), on_error_(std::move(on_error)) {}

  /// Call this for each write that is submitted to the kernel, and pass its result to `endWrite`.
  std::uint64_t beginWrite();
  void endWrite(std::uint64_t number) { writing_.erase(number); }
  /// Adds a slice whose bytes are now in the page cache.
  void add(Slice slice) { unsynced_.push_back({std::move(slice), env_.now()}); }
  void fail(const TaskFailure& cause);

  /// Reports the slices that are durable, and starts a sync if one is due.
  void advance();
  void forEachAttempt(const std::function<void(Attempt&)>& visit) const;
  bool idle() const { return !syncing_ && unsynced_.empty() && synced_.empty(); }

 private:
  struct WriteAwaitingFsync {
    Slice slice;
    TimePoint written_at;
    /// The last write that had begun when this one's sync ended. Any up to it may have consumed
    /// this one's error.
    std::uint64_t last_concurrent = 0;
  };

  void start();
  void onSynced(int result);

  Env& env_;
  IoRing& ring_;
  const std::function<void(Slice)> on_synced_;
  const std::function<void(const TaskFailure&)> on_error_;
  std::set<std::uint64_t> writing_;
  std::uint64_t writes_begun_ = 0;
  std::list<WriteAwaitingFsync> unsynced_;
  bool syncing_ = false;
  std::list<WriteAwaitingFsync> group_;  ///< The writes that the running sync covers.
  std::list<WriteAwaitingFsync> synced_;
};

}  // namespace moonquake::file
