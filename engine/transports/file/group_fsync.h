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

/// Holds one file's writes from the page cache until an `fdatasync` has covered them. One sync is
/// under way at a time, for all the writes that had gathered through one handle.
///
/// Linux reports a write-back error once for each open file, to whichever sync or (on NFS) write
/// asks first, and does not say which pages it lost. So a write is synced through the descriptor
/// that made it, and any error fails every write that has begun and is not complete. Belongs to the
/// network executor.
class GroupSync {
 public:
  /// `on_synced` gets each slice that is safe. `on_error` must fail the jobs of the writes that the
  /// kernel still has.
  GroupSync(Env& env, Ring& ring, std::function<void(Slice)> on_synced,
            std::function<void(const Failure&)> on_error)
      : env_(env), ring_(ring), on_synced_(std::move(on_synced)), on_error_(std::move(on_error)) {}

  /// For each write that the kernel is given. Its number goes to `endWrite`.
  std::uint64_t beginWrite();
  void endWrite(std::uint64_t number) { writing_.erase(number); }
  /// For bytes that are now in the page cache.
  void add(Slice slice) { unsynced_.push_back({std::move(slice), env_.now()}); }
  void fail(const Failure& cause);

  /// Hands on what is safe, and starts a sync if one is due.
  void advance();
  void forEachJob(const std::function<void(Job&)>& visit) const;
  bool idle() const { return !syncing_ && unsynced_.empty() && synced_.empty(); }

 private:
  struct Write {
    Slice slice;
    TimePoint written_at;
    /// Once synced: the last write that had begun by then, and so might have taken its error.
    std::uint64_t last_concurrent = 0;
  };

  void start();
  void onSynced(int result);

  Env& env_;
  Ring& ring_;
  const std::function<void(Slice)> on_synced_;
  const std::function<void(const Failure&)> on_error_;
  std::set<std::uint64_t> writing_;
  std::uint64_t writes_begun_ = 0;
  std::list<Write> unsynced_;
  bool syncing_ = false;
  std::list<Write> group_;  ///< Those of the sync that is under way.
  std::list<Write> synced_;
};

}  // namespace moonquake::file
