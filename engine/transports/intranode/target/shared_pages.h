// The two shared-memory structures with which an initiator on the same host checks, without a
// system call, that it may make a copy. Both start as zeros, and only the pages in use cost memory.
// Their layout is part of the protocol.
//
// An initiator increments a count in the session page, reads the words that allow the copy, copies,
// decrements the count and reads the words again. An owner clears a word and then reads the counts.
// All of this is sequentially consistent, so either the owner sees the copy, or the initiator sees
// that the copy is invalid.
//
// A restartable copy also records its CPU in the session page, and reads the words again each time
// that it restarts. So an owner that has cleared a word and then run on those CPUs can ignore that
// copy's count.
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

namespace moonquake::intranode {

inline constexpr std::size_t kSlotCount = 1 << 19;
static_assert(kMaxRegions <= kSlotCount);

/// Shows that the owner is alive, and which registrations it exports. Each owner has one, which its
/// peers can only read.
struct ExportStatusPage {
  /// A robust mutex that the owner's network thread holds. The kernel marks it however that thread
  /// ends.
  alignas(64) pthread_mutex_t liveness_mutex;
  /// Each slot holds the id of a registration for as long as that is exported.
  alignas(64) std::array<std::atomic<std::uint64_t>, kSlotCount> slots;

  bool ownerAlive() const {
    return (__atomic_load_n(&liveness_mutex.__data.__lock, __ATOMIC_SEQ_CST) & FUTEX_TID_MASK) != 0;
  }
};

/// Whether the owner can abort a copy. The value is what such a copy adds to its slot's count.
enum class CopyAbortability : std::uint32_t {
  kUnstoppable = 1,  ///< A GPU copy or a plain memcpy. The owner can only wait for it to end.
  /// A restartable sequence, which preemption aborts.
  kRestartable = 1 << 16,
};
/// The bits of a slot's count that count unstoppable copies.
inline constexpr std::uint32_t kUnstoppableCountMask = 0xffff;

/// Shows the copies that one session has in progress. Its initiator can write all of it, but can
/// thereby misreport only its own copies.
struct InFlightCopiesPage {
  /// Nonzero until the session ends at the owner.
  alignas(64) std::atomic<std::uint32_t> admitted;
  /// Has a bit set for each CPU on which the initiator has ever begun a restartable copy.
  alignas(64) std::array<std::atomic<std::uint64_t>, os::kMaxCpus / 64> cpus;
  /// The copies in progress, by slot.
  alignas(64) std::array<std::atomic<std::uint32_t>, kSlotCount> copy_counts;

  bool hasCpu(std::size_t cpu) const { return (cpus[cpu / 64] >> cpu % 64 & 1) != 0; }
  bool hasAnyCpu() const {
    return std::ranges::any_of(cpus, [](const auto& bits) { return bits != 0; });
  }
  void addCpu(std::size_t cpu) {
    if (!hasCpu(cpu)) cpus[cpu / 64] |= std::uint64_t{1} << cpu % 64;
  }
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace moonquake::intranode
