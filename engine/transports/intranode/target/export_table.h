#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "engine/platform/os/shared_file.h"
#include "engine/transports/intranode/target/shared_pages.h"
#include "engine/util/mutex.h"

namespace moonquake::intranode {

/// Assigns each exported registration a slot in the owner page, which it creates on first use.
/// Thread-safe.
class ExportTable {
 public:
  /// Creates the owner page, unless it exists.
  Status open();
  /// Gives the registration a slot, unless it already has one.
  Status add(std::uint64_t region, std::uint32_t& slot);
  /// Afterwards no local peer begins a copy in the region, and no copy in progress there succeeds.
  /// Returns the slot, which stays reserved until `remove`, or nothing if the region was never
  /// added.
  std::optional<std::uint32_t> revoke(std::uint64_t region);
  /// Frees the slot of a revoked registration. No copy may be in progress in it.
  void remove(std::uint64_t region);

  bool empty() const;
  /// Returns a bound that is above every slot that was ever used.
  std::uint32_t slotsUsed() const;
  /// `fd` and `ownerPage` may be called only after a successful `open` or `add`.
  int fd() const;
  ExportStatusPage& ownerPage() const;

 private:
  Status createOwnerPage() REQUIRES(mutex_);

  mutable Mutex mutex_;
  FileDescriptor file_ GUARDED_BY(mutex_);
  os::MemoryMapping owner_page_ GUARDED_BY(mutex_);
  /// The key is the registration's id.
  std::map<std::uint64_t, std::uint32_t> slots_ GUARDED_BY(mutex_);
  std::uint32_t slots_used_ GUARDED_BY(mutex_) = 0;
  std::vector<std::uint32_t> free_slots_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::intranode
