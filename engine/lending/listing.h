#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/lending/pages.h"
#include "engine/system/shared_file.h"
#include "engine/util/mutex.h"

namespace moonquake::nearby {

/// The owner's side of its board, which is made for the first listing. Thread-safe.
class Listings {
 public:
  Status add(std::uint64_t region, std::uint32_t& slot);
  void remove(std::uint32_t slot);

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
  std::uint32_t slots_used_ GUARDED_BY(mutex_) = 0;
  std::vector<std::uint32_t> free_slots_ GUARDED_BY(mutex_);
};

/// A registration's word on the board. Once this is destroyed, no neighbour begins a copy there,
/// and none that is under way counts as done.
class Listing {
 public:
  Listing(std::shared_ptr<Listings> listings, std::uint32_t slot)
      : listings_(std::move(listings)), slot_(slot) {}
  ~Listing() { listings_->remove(slot_); }

  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  std::uint32_t slot() const { return slot_; }
  /// As its destruction, but the slot is not yet given to another.
  void revoke() { listings_->board().slots[slot_] = 0; }

 private:
  const std::shared_ptr<Listings> listings_;
  const std::uint32_t slot_;
};

}  // namespace moonquake::nearby
