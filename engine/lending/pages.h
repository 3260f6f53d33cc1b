// The two pieces of shared memory by which an initiator on the same host checks, with no system
// call, that a copy may be made. Both start as zeros, and only the pages in use cost memory. Their
// layout is part of the protocol.
//
// An initiator counts a copy in the ledger, reads the words that allow it, copies, takes the count
// back and reads the words again. An owner clears a word and then reads the counts. All of that is
// sequentially consistent, so a copy is either seen by the owner or sees that it may not count.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "engine/api/settings.h"

namespace moonquake::nearby {

inline constexpr std::size_t kSlotCount = 1 << 19;
static_assert(kMaxRegions <= kSlotCount);

/// One for each owner, which its peers can only read.
struct Board {
  /// Robust, and held by the owner's network thread. However that ends, the kernel marks it.
  alignas(64) pthread_mutex_t pulse;
  /// The id of a registration for as long as it stands.
  alignas(64) std::array<std::atomic<std::uint64_t>, kSlotCount> slots;

  bool ownerLives() const {
    return (__atomic_load_n(&pulse.__data.__lock, __ATOMIC_SEQ_CST) & FUTEX_TID_MASK) != 0;
  }
};

/// One for each session. Its initiator can write all of it, and thereby misleads only about itself.
struct Ledger {
  alignas(64) std::atomic<std::uint32_t> admitted;  ///< Until the session ends at the owner.
  alignas(64) std::array<std::atomic<std::uint32_t>, kSlotCount> copies;  ///< Under way, by slot.
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace moonquake::nearby
