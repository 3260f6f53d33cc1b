#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/transports/intranode/initiator/imported_region.h"

namespace moonquake::shm {

/// A local peer's registration, mapped into this process. Thread-safe.
class ShmImportedRegion final : public intranode::ImportedRegion {
 public:
  /// The most that is copied between two checks of the region's validity.
  static constexpr std::uint64_t kMaxCopyBytes = 4 << 20;

  ShmImportedRegion(Params params, os::MemoryMapping memory)
      : ImportedRegion(std::move(params)), memory_(std::move(memory)) {}

  /// Runs `copies`, which calls `copy` and returns whether every call succeeded. Returns true if
  /// they did and the region stayed valid throughout.
  bool whileValid(const auto& copies) const {
    if (!beginCopy(intranode::CopyAbortability::kRestartable)) return false;
    const bool copied = copies();
    return endCopy(intranode::CopyAbortability::kRestartable) && copied;
  }

  /// Call this inside `whileValid`, for a range that the region covers. Returns false if the region
  /// has become invalid.
  bool copy(Request::OpCode opcode, std::byte* local, std::uint64_t remote,
            std::uint64_t length) const;

 private:
  const os::MemoryMapping memory_;
};

}  // namespace moonquake::shm
