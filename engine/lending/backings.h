#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "engine/util/mutex.h"

namespace moonquake::nearby {

/// Host memory that can be lent, and the files behind it. A registration that is lent has a file to
/// itself, so a neighbour gets no byte beyond it and no more than its permission. Nothing can take
/// a mapping away from another process, so to take the memory back is to put another file behind
/// the same addresses. Thread-safe.
class Backings {
 public:
  /// Null if no more memory can be made shareable. It must be let go before this is destroyed.
  std::shared_ptr<void> allocate(std::size_t size);

  /// Before anything pins a new registration. It can be lent if it is for peers, and whole pages of
  /// one allocation. May be slow: a part of an allocation is moved to a file of its own.
  void claim(std::uint64_t region, std::uint64_t base, std::uint64_t length, Permission perm);
  bool claimed(std::uint64_t region) const;
  /// The descriptor stays valid until `reclaim`.
  Status lend(std::uint64_t region, int& fd);
  /// After everything has let go of the registration. Slow if it was lent, or is a part of an
  /// allocation: its bytes are copied.
  Status reclaim(std::uint64_t region);
  /// For shutting down, so it moves only what was lent. Returns the first error.
  Status reclaimAll();

 private:
  class File;
  /// A stretch of an allocation with one backing.
  struct Piece {
    std::uint64_t length = 0;
    std::shared_ptr<File> file;  ///< Null for private memory.
    std::uint64_t offset = 0;
  };
  struct Claim {
    std::uint64_t base = 0;
    std::shared_ptr<File> file;
    bool writable = false;
    /// Where a part of an allocation came from. It goes back, so that past parts hold no files.
    std::optional<Piece> home{};
  };

  /// Gives whole pages that backing, with the same bytes.
  Status replace(std::uint64_t base, const Piece& backing) REQUIRES(layout_mutex_);
  /// With no file, unless the range lies in one that has never been lent.
  Piece backingOf(std::uint64_t base, std::uint64_t length) const REQUIRES(layout_mutex_);
  /// Afterwards no piece spans that address.
  void cutAt(std::uint64_t address) REQUIRES(layout_mutex_);
  /// Undoes that, where one file is on both sides.
  void joinAt(std::uint64_t address) REQUIRES(layout_mutex_);
  void erasePieces(std::uint64_t base, std::uint64_t length) REQUIRES(layout_mutex_);

  /// Held while bytes are copied, so the network executor never takes it but to shut down. Taken
  /// before `mutex_`.
  Mutex layout_mutex_;
  std::map<std::uint64_t, Piece> pieces_ GUARDED_BY(layout_mutex_);  ///< By address.

  mutable Mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> sizes_ GUARDED_BY(mutex_);  ///< Of allocations.
  std::map<std::uint64_t, Claim> claims_ GUARDED_BY(mutex_);         ///< By registration.
};

}  // namespace moonquake::nearby
