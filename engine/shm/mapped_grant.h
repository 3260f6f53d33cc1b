#pragma once

#include <cstring>

#include "engine/nearby/grant.h"

namespace moonquake::shm {

/// A neighbour's registration, mapped into this process. Thread-safe.
class MappedGrant final : public nearby::Grant {
 public:
  /// The most that is copied between two looks at the grant.
  static constexpr std::uint64_t kMaxCopy = 4 << 20;

  MappedGrant(Basis basis, os::Mapping memory)
      : Grant(std::move(basis)), memory_(std::move(memory)) {}

  /// Between `begin` and `end`, of a range that it covers.
  void copy(Request::OpCode opcode, std::byte* local, std::uint64_t remote,
            std::uint64_t length) const {
    std::byte* const mapped = memory_.data() + (remote - terms().base);
    const bool writes = opcode == Request::WRITE;
    std::memcpy(writes ? mapped : local, writes ? local : mapped, length);
  }

 private:
  const os::Mapping memory_;
};

}  // namespace moonquake::shm
