#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "engine/platform/os/shared_file.h"
#include "engine/transports/intranode/target/shared_pages.h"
#include "engine/util/mutex.h"

namespace moonquake::nearby {

/// The owner's side of its board, which is made for the first listing. Thread-safe.
class Listings {
 public:
  /// Gives the registration a slot, unless it has one.
  Status add(std::uint64_t region, std::uint32_t& slot);
  /// Afterwards no neighbour begins a copy there, and none that is under way counts as done.
  /// Returns the slot, which it keeps until `remove`, or none if it was never listed.
  std::optional<std::uint32_t> revoke(std::uint64_t region);
  /// For a registration that was revoked, and in which no copy is under way.
  void remove(std::uint64_t region);

  bool empty() const;
  /// Every slot that was ever used is below this.
  std::uint32_t slotsUsed() const;
  /// These need a slot to have been used.
  int fd() const;
  Board& board() const;

 private:
  Status makeBoard() REQUIRES(mutex_);

  mutable Mutex mutex_;
  os::Descriptor file_ GUARDED_BY(mutex_);
  os::Mapping board_ GUARDED_BY(mutex_);
  std::map<std::uint64_t, std::uint32_t> slots_ GUARDED_BY(mutex_);  ///< By registration.
  std::uint32_t slots_used_ GUARDED_BY(mutex_) = 0;
  std::vector<std::uint32_t> free_slots_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::nearby
