// The two pieces of shared memory by which an initiator on the same host checks, with no system
// call, that a copy may be made. Both start as zeros, and only the pages in use cost memory. Their
// layout is part of the protocol.
//
// An initiator counts a copy in the ledger, reads the words that allow it, copies, takes the count
// back and reads the words again. An owner clears a word and then reads the counts. All of that is
// sequentially consistent, so a copy is either seen by the owner or sees that it may not count.
//
// A restartable copy also adds its CPU to the ledger, and reads the words once more each time that
// it starts. So an owner that has cleared a word and then run on those CPUs can ignore its count.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "engine/api/config/settings.h"
#include "engine/platform/os/restartable_copy.h"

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

/// What a copy adds to its slot's count.
enum class CopyKind : std::uint32_t {
  kUnstoppable = 1,  ///< A GPU's, or a plain memcpy. Only its end makes it harmless.
  kRestartable = 1 << 16,
};
/// The bits of a count that the first kind uses.
inline constexpr std::uint32_t kUnstoppableCopies = 0xffff;

/// One for each session. Its initiator can write all of it, and thereby misleads only about itself.
struct Ledger {
  alignas(64) std::atomic<std::uint32_t> admitted;  ///< Until the session ends at the owner.
  /// A bit for each CPU on which the initiator has ever begun a restartable copy.
  alignas(64) std::array<std::atomic<std::uint64_t>, os::kMaxCpus / 64> cpus;
  alignas(64) std::array<std::atomic<std::uint32_t>, kSlotCount> copies;  ///< Under way, by slot.

  bool hasCpu(std::size_t cpu) const { return (cpus[cpu / 64] >> cpu % 64 & 1) != 0; }
  bool hasAnyCpu() const {
    return std::ranges::any_of(cpus, [](const auto& bits) { return bits != 0; });
  }
  void addCpu(std::size_t cpu) {
    if (!hasCpu(cpu)) cpus[cpu / 64] |= std::uint64_t{1} << cpu % 64;
  }
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace moonquake::nearby
