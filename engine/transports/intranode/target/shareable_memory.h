#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <map>
#include <memory>

#include "engine/transports/intranode/target/messages.h"
#include "engine/util/mutex.h"

namespace moonquake::nearby {

/// Host memory that can be lent, and the files behind it. An allocation has one file for its whole
/// life, so that no store to it and no pin of it is ever lost.
///
/// A descriptor gives access to a whole file, so one is passed only where that is exactly what was
/// registered. Any other registration is for neighbours that the kernel already lets open this
/// process's files through /proc. Thread-safe.
class Backings {
 public:
  /// Null if no more memory can be made shareable. It must be let go before this is destroyed.
  std::shared_ptr<void> allocate(std::size_t size);

  /// A registration can be lent if it is for peers, and whole pages of one allocation.
  void claim(std::uint64_t region, std::uint64_t base, std::uint64_t length, Permission perm);
  bool claimed(std::uint64_t region) const;
  /// Whether it is claimed, but no descriptor may be passed for it.
  bool needsProc(std::uint64_t region) const;
  /// Says where the registration lies. `fd` is the descriptor to pass, valid until `release`, or -1
  /// if the neighbour is to open the file itself, which `has_proc` says that it can.
  Status lend(std::uint64_t region, bool has_proc, FileRange& range, int& fd);
  void release(std::uint64_t region);

 private:
  struct Allocation;
  struct Claim {
    std::shared_ptr<Allocation> allocation;
    std::uint64_t offset = 0;
    bool writable = false;
    bool passable = false;  ///< Whether the descriptor gives no more than the registration.
  };

  mutable Mutex mutex_;
  /// By address.
  std::map<std::uint64_t, std::shared_ptr<Allocation>> allocations_ GUARDED_BY(mutex_);
  std::map<std::uint64_t, Claim> claims_ GUARDED_BY(mutex_);  ///< By registration.
};

}  // namespace moonquake::nearby
