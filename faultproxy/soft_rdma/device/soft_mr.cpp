#include "faultproxy/soft_rdma/device/soft_mr.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "faultproxy/soft_rdma/device/soft_nic.h"

namespace moonquake::soft {
namespace {

constexpr int kNeedLocalWrite = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr int kKnownAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | kNeedLocalWrite |
                             IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

std::byte* pointerTo(std::uint64_t addr) { return reinterpret_cast<std::byte*>(addr); }

/// A driver would fault in every page. That would cost a simulation its memory, so this checks that
/// all are mapped, and the protection of the first and the last.
bool canPin(Range range, bool writable) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t first = range.addr / page * page;
  const std::uint64_t last = (range.addr + range.length - 1) / page * page;
  const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  return msync(pointerTo(first), last - first + page, MS_ASYNC) == 0 &&
         madvise(pointerTo(first), page, advice) == 0 &&
         madvise(pointerTo(last), page, advice) == 0;
}

const MemoryRegion* regionOf(const ProtectionDomain& pd, std::uint32_t key) {
  return pd.context().nic().regions().find(key >> 8);
}

/// Calls `visit(lkey, piece)` for the pieces that make up `length` bytes of a message from `offset`
/// on, for as long as it returns true.
template <typename Visit>
void forEachPiece(std::span<const ibv_sge> sges, std::uint64_t offset, std::uint64_t length,
                  Visit visit) {
  for (const ibv_sge& sge : sges) {
    const std::uint64_t skipped = std::min<std::uint64_t>(offset, sge.length);
    const Range piece{sge.addr + skipped, std::min(sge.length - skipped, length)};
    offset -= skipped;
    length -= piece.length;
    if (piece.length > 0 && !visit(sge.lkey, piece)) return;
  }
}

/// How much of a train can be copied: all, or the packets before the first byte that is refused.
std::size_t permitted(const ProtectionDomain& pd, std::span<const ibv_sge> sges,
                      std::uint32_t offset, std::size_t length, std::uint32_t mtu, int access) {
  std::size_t bytes = 0;
  forEachPiece(sges, offset, length, [&](std::uint32_t lkey, Range piece) {
    const MemoryRegion* region = regionOf(pd, lkey);
    if (region == nullptr || region->lkey() != lkey) return false;
    if (!region->allows(pd, {piece.addr, 1}, access)) return false;
    const std::uint64_t room = region->range().addr + region->range().length - piece.addr;
    bytes += std::min(room, piece.length);
    return room >= piece.length;
  });
  return bytes == length ? length : bytes / mtu * mtu;
}

}  // namespace

std::shared_ptr<std::byte> mapDmabuf(int fd, Range range) {
  const std::uint64_t skip = range.addr % static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t length = skip + range.length;
  // SoftCuda's descriptor is a whole allocation's, positioned at the part that was exported.
  const off_t origin = std::max<off_t>(lseek(fd, 0, SEEK_CUR), 0);
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                     origin + static_cast<off_t>(range.addr - skip));
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start) + skip,
          [start, length](std::byte*) { munmap(start, length); }};
}

int MemoryRegion::check(Range range, int access, std::uint64_t max_length) {
  const bool writable = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  if (range.length == 0 || range.length > max_length) return EINVAL;
  if (range.addr + range.length < range.addr) return EINVAL;
  if ((access & ~kKnownAccess) != 0) return EINVAL;
  if ((access & kNeedLocalWrite) != 0 && !writable) return EINVAL;
  return canPin(range, writable) ? 0 : EFAULT;
}

MemoryRegion::MemoryRegion(ibv_mr& handle, ProtectionDomain& pd, Range range, int access,
                           std::shared_ptr<std::byte> mapped)
    : pd_(pd),
      range_(range),
      access_(access),
      mapped_(std::move(mapped)),
      number_(pd.context().nic().regions().add(*this)) {
  handle = {.context = pd.context().handle(),
            .pd = pd.handle(),
            .addr = pointerTo(range.addr),
            .length = range.length,
            .handle = number_,
            .lkey = lkey(),
            .rkey = rkey()};
}

MemoryRegion::~MemoryRegion() { pd_->context().nic().regions().remove(number_); }

bool MemoryRegion::allows(const ProtectionDomain& pd, Range range, int access) const {
  return !disabled_ && &pd == &*pd_ && (access_ & access) == access && range_.contains(range);
}

std::byte* MemoryRegion::at(std::uint64_t addr) const {
  return mapped_ ? mapped_.get() + (addr - range_.addr) : pointerTo(addr);
}

std::byte* remoteMemory(const ProtectionDomain& pd, std::uint32_t rkey, Range range, int access) {
  const MemoryRegion* region = regionOf(pd, rkey);
  const bool allowed =
      region != nullptr && region->rkey() == rkey && region->allows(pd, range, access);
  return allowed ? region->at(range.addr) : nullptr;
}

std::size_t gather(const ProtectionDomain& pd, std::span<const ibv_sge> sges, std::uint32_t offset,
                   std::uint32_t mtu, std::span<std::byte> payload) {
  const std::size_t bytes = permitted(pd, sges, offset, payload.size(), mtu, 0);
  forEachPiece(sges, offset, bytes, [&](std::uint32_t lkey, Range piece) {
    std::memcpy(payload.data(), regionOf(pd, lkey)->at(piece.addr), piece.length);
    payload = payload.subspan(piece.length);
    return true;
  });
  return bytes;
}

std::size_t scatter(const ProtectionDomain& pd, std::span<const ibv_sge> sges, std::uint32_t offset,
                    std::uint32_t mtu, std::span<const std::byte> payload) {
  const std::size_t bytes =
      permitted(pd, sges, offset, payload.size(), mtu, IBV_ACCESS_LOCAL_WRITE);
  forEachPiece(sges, offset, bytes, [&](std::uint32_t lkey, Range piece) {
    std::memcpy(regionOf(pd, lkey)->at(piece.addr), payload.data(), piece.length);
    payload = payload.subspan(piece.length);
    return true;
  });
  return bytes;
}

std::uint64_t totalLength(std::span<const ibv_sge> sges) {
  std::uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  return length;
}

}  // namespace moonquake::soft
