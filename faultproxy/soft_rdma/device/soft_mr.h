// Memory regions, and the only code that touches the program's registered memory.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "faultproxy/soft_rdma/device/soft_context.h"

namespace moonquake::soft {

struct Range {
  std::uint64_t addr = 0;
  std::uint64_t length = 0;

  bool contains(Range inner) const {
    return inner.addr >= addr && inner.length <= length &&
           inner.addr - addr <= length - inner.length;
  }
  bool overlaps(Range other) const {
    if (length == 0 || other.length == 0) return false;
    return addr <= other.addr ? other.addr - addr < length : addr - other.addr < other.length;
  }
};

/// Stands in for a device's attachment to a dmabuf. Null, with errno set, if it cannot be mapped.
std::shared_ptr<std::byte> mapDmabuf(int fd, Range range);

class MemoryRegion {
 public:
  /// 0 if a device would register this, or else the errno with which it would refuse.
  static int check(Range range, int access, std::uint64_t max_length);

  /// `mapped` is where its bytes lie, if that is not at the range's own address.
  MemoryRegion(ibv_mr& handle, ProtectionDomain& pd, Range range, int access,
               std::shared_ptr<std::byte> mapped);
  ~MemoryRegion();

  ProtectionDomain& pd() const { return *pd_; }
  Range range() const { return range_; }
  std::uint32_t lkey() const { return number_ << 8; }
  /// Never an lkey, so that a program which mixes them up fails.
  std::uint32_t rkey() const { return lkey() | 0x80; }

  bool allows(const ProtectionDomain& pd, Range range, int access) const;
  std::byte* at(std::uint64_t addr) const;

  /// Its memory is gone, so it allows nothing any more.
  bool disabled() const { return disabled_; }
  void disable() { disabled_ = true; }

 private:
  Parent::Link<ProtectionDomain> pd_;
  Range range_;
  int access_;
  std::shared_ptr<std::byte> mapped_;
  std::uint32_t number_;
  bool disabled_ = false;
};

/// The memory that a peer names, or null if `rkey` does not give it that access to all of it.
std::byte* remoteMemory(const ProtectionDomain& pd, std::uint32_t rkey, Range range, int access);

// Copy between a train's payload and the message that `sges` describe, from `offset` in it. Keys
// and bounds are checked packet by packet: the result is the bytes copied, which end with the last
// packet before the first that fails.
std::size_t gather(const ProtectionDomain& pd, std::span<const ibv_sge> sges, std::uint32_t offset,
                   std::uint32_t mtu, std::span<std::byte> payload);
std::size_t scatter(const ProtectionDomain& pd, std::span<const ibv_sge> sges, std::uint32_t offset,
                    std::uint32_t mtu, std::span<const std::byte> payload);

std::uint64_t totalLength(std::span<const ibv_sge> sges);

}  // namespace moonquake::soft
