#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/transports/intranode/initiator/imported_region.h"

namespace moonquake::shm {

/// A neighbour's registration, mapped into this process. Thread-safe.
class MappedGrant final : public nearby::Grant {
 public:
  /// The most that is copied between two looks at the grant.
  static constexpr std::uint64_t kMaxCopy = 4 << 20;

  MappedGrant(Basis basis, os::Mapping memory)
      : Grant(std::move(basis)), memory_(std::move(memory)) {}

  /// Runs `copies`, which calls `copy` and returns whether each call succeeded. True if they all
  /// count: the grant was good throughout.
  bool whileGood(const auto& copies) const {
    if (!begin(nearby::CopyKind::kRestartable)) return false;
    const bool copied = copies();
    return end(nearby::CopyKind::kRestartable) && copied;
  }

  /// Within `whileGood`, of a range that it covers. False if the grant has lapsed.
  bool copy(Request::OpCode opcode, std::byte* local, std::uint64_t remote,
            std::uint64_t length) const;

 private:
  const os::Mapping memory_;
};

}  // namespace moonquake::shm
