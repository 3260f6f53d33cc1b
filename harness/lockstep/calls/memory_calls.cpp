// Chooses the address of each mapping, since the order of pointers can decide what a program does.
#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/system_v_calls.h"

namespace moonquake::lockstep {
namespace {

// Each generation of processes has a region of its own, so that a child's addresses do not depend
// on what its parent had mapped. The regions lie where neither Linux nor AddressSanitizer puts
// anything.
constexpr std::uintptr_t kFirstRegion = 0x2000'0000'0000;
constexpr std::uintptr_t kRegionBytes = std::uintptr_t{8} << 40;
constexpr int kRegions = 6;
constexpr std::uintptr_t kPageBytes = 4096;
constexpr std::uintptr_t kHugePageBytes = 2 << 20;

std::uintptr_t alignUp(std::uintptr_t value, std::uintptr_t unit) {
  return (value + unit - 1) / unit * unit;
}

std::uintptr_t regionStart() {
  return kFirstRegion + currentProcess().generation % kRegions * kRegionBytes;
}

void markFree(std::uintptr_t start, std::size_t size) {
  auto& mappings = currentProcess().mappings;
  const std::uintptr_t end = start + alignUp(size, kPageBytes);
  auto next = mappings.lower_bound(end);
  while (next != mappings.begin() && std::prev(next)->second > start) {
    const auto [old_start, old_end] = *std::prev(next);
    next = mappings.erase(std::prev(next));
    if (old_end > end) next = mappings.emplace_hint(next, end, old_end);
    if (old_start < start) next = mappings.emplace_hint(next, old_start, start);
  }
}

void markUsed(std::uintptr_t start, std::size_t size) {
  if (start - regionStart() >= kRegionBytes) return;
  markFree(start, size);
  auto& mappings = currentProcess().mappings;
  std::uintptr_t end = start + alignUp(size, kPageBytes);
  if (const auto after = mappings.extract(end)) end = after.mapped();
  const auto next = mappings.lower_bound(start);
  if (next != mappings.begin() && std::prev(next)->second == start) {
    std::prev(next)->second = end;
  } else {
    mappings.emplace_hint(next, start, end);
  }
}

/// Returns the lowest free address, or 0.
std::uintptr_t findFree(std::size_t size) {
  const std::uintptr_t unit = size >= kHugePageBytes ? kHugePageBytes : kPageBytes;
  std::uintptr_t candidate = regionStart();
  if (size > kRegionBytes) return 0;
  for (const auto& [start, end] : currentProcess().mappings) {
    if (candidate + size <= start) break;
    candidate = alignUp(end, unit);
  }
  return candidate + size <= regionStart() + kRegionBytes ? candidate : 0;
}

/// `map` fails with EEXIST where an ancestor or an earlier session has left a mapping.
template <typename Map>
long mapAtFreeAddress(std::size_t size, Map map) {
  for (;;) {
    const std::uintptr_t address = findFree(size);
    const long result = address != 0 ? map(address) : -ENOMEM;
    if (result >= 0 || result == -EEXIST) markUsed(address, size);
    if (result != -EEXIST) return result;
  }
}

long mapCall(std::uintptr_t hint, std::size_t size, int protection, int flags, int fd,
             off_t offset) {
  const auto map = [&](std::uintptr_t address) {
    return raw(SYS_mmap, address, size, protection, flags | MAP_FIXED_NOREPLACE, fd, offset);
  };
  const bool placed = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT)) != 0 || size == 0;
  if (!placed && (flags & MAP_TYPE) == MAP_SHARED_VALIDATE) {
    // This type refuses MAP_FIXED_NOREPLACE.
    const long target = mapCall(hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (target < 0) return target;
    const long mapped = raw(SYS_mmap, target, size, protection, flags | MAP_FIXED, fd, offset);
    if (mapped < 0 && raw(SYS_munmap, target, size) == 0) markFree(target, size);
    return mapped;
  }
  const long result = placed ? passThrough() : hint != 0 ? map(hint / kPageBytes * kPageBytes) : -1;
  if (result >= 0) markUsed(result, size);
  return placed || result >= 0 ? result : mapAtFreeAddress(size, map);
}

long unmapCall(std::uintptr_t address, std::size_t size) {
  const long result = passThrough();
  if (result == 0) markFree(address, size);
  return result;
}

long remapCall(std::uintptr_t address, std::size_t old_size, std::size_t size, int flags) {
  long result = 0;
  if ((flags & (MREMAP_FIXED | MREMAP_MAYMOVE)) != MREMAP_MAYMOVE ||
      (size <= old_size && (flags & MREMAP_DONTUNMAP) == 0)) {
    result = passThrough();
  } else {
    const long target = mapCall(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (target < 0) return target;
    result = raw(SYS_mremap, address, old_size, size, flags | MREMAP_FIXED, target);
    if (result < 0 && raw(SYS_munmap, target, size) == 0) markFree(target, size);
  }
  if (result < 0) return result;
  if ((flags & MREMAP_DONTUNMAP) == 0) markFree(address, old_size);
  markUsed(result, size);
  return result;
}

long attachSegment(int virtual_id, std::uintptr_t address, int flags) {
  const int id = realSegmentId(virtual_id);
  shmid_ds status{};
  if (address != 0 || raw(SYS_shmctl, id, IPC_STAT, &status) != 0)
    return raw(SYS_shmat, id, address, flags);
  const long target = mapCall(0, status.shm_segsz, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (target < 0) return target;
  const long result = raw(SYS_shmat, id, target, flags | SHM_REMAP);
  if (result < 0) raw(SYS_munmap, target, status.shm_segsz);
  return result;
}

// malloc then maps its memory instead.
long setBreak() { return currentProcess().refuses_brk ? raw(SYS_brk, 0) : passThrough(); }

}  // namespace

void addMemoryCalls(CallTable& table) {
  table.add<mapCall>(SYS_mmap);
  table.add<unmapCall>(SYS_munmap);
  table.add<remapCall>(SYS_mremap);
  table.add<attachSegment>(SYS_shmat);
  table.add<setBreak>(SYS_brk);
  table.add<passThrough>({SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore, SYS_mlock, SYS_mlock2,
                          SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_shmdt});
}

}  // namespace moonquake::lockstep
