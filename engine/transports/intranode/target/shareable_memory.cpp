#include "engine/transports/intranode/target/shareable_memory.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <optional>

#include "engine/platform/os/private_after_fork.h"
#include "engine/platform/os/shared_file.h"

namespace moonquake::nearby {
namespace {

constexpr std::uint64_t kMaxFiles = 4096;
// Each is a mapping in every neighbour, of which a process may have 65,530 by default.
constexpr std::size_t kMaxClaims = 4096;

std::uint64_t wholePages(std::uint64_t bytes) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

// The kernel would grant a file of any size, and kill the process when it is filled.
bool fitsThisMachine(std::uint64_t size) {
  struct sysinfo machine{};
  return sysinfo(&machine) == 0 && size / machine.mem_unit <= machine.totalram + machine.totalswap;
}

std::atomic<std::uint64_t> allocations_in_process{0};

/// Allocations leave the program three quarters of its descriptors.
bool withinDescriptorLimit() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         allocations_in_process <= std::min<std::uint64_t>(limit.rlim_cur / 4, kMaxFiles);
}

}  // namespace

struct Backings::Allocation {
  /// The file is sealed when its descriptor is first passed, and a seal cannot be removed.
  enum class Sealed : std::uint8_t { kNo, kWritable, kReadOnly };

  explicit Allocation(std::uint64_t bytes) : size(bytes) { ++allocations_in_process; }
  ~Allocation() { --allocations_in_process; }

  const std::uint64_t size;
  os::Descriptor file;
  os::Mapping mapping;
  std::optional<os::PrivateAfterFork> private_after_fork;
  Sealed sealed = Sealed::kNo;
};

std::shared_ptr<void> Backings::allocate(std::size_t size) {
  if (!fitsThisMachine(size)) return nullptr;
  const std::uint64_t length = wholePages(size);
  const auto made = std::make_shared<Allocation>(size);
  if (!withinDescriptorLimit() || !os::createSharedFile("moonquake", length, made->file).ok() ||
      !os::Mapping::ofOwn(made->file, length, made->mapping).ok()) {
    return nullptr;
  }
  made->private_after_fork.emplace(made->mapping.data(), length, made->file.fd());

  const auto base = reinterpret_cast<std::uint64_t>(made->mapping.data());
  {
    const Lock lock(mutex_);
    allocations_[base] = made;
  }
  // The deleter holds the last reference, so that unmapping, which is slow, is under no lock.
  return {made->mapping.data(), [this, base, made](void*) {
            const Lock lock(mutex_);
            allocations_.erase(base);
          }};
}

void Backings::claim(std::uint64_t region, std::uint64_t base, std::uint64_t length,
                     Permission perm) {
  if (perm == kLocalReadWrite || base != wholePages(base)) return;
  const Lock lock(mutex_);
  const auto after = allocations_.upper_bound(base);
  if (after == allocations_.begin() || claims_.size() == kMaxClaims) return;
  const auto& [start, allocation] = *std::prev(after);
  const std::uint64_t end = base + length;
  const std::uint64_t limit = start + allocation->size;
  if (end > limit || (end != limit && end != wholePages(end))) return;

  const bool writable = perm == kGlobalReadWrite;
  if (writable && allocation->sealed == Allocation::Sealed::kReadOnly) return;
  const bool passable = base == start && end == limit &&
                        (writable || allocation->sealed != Allocation::Sealed::kWritable);
  claims_[region] = {allocation, base - start, writable, passable};
}

bool Backings::claimed(std::uint64_t region) const {
  const Lock lock(mutex_);
  return claims_.contains(region);
}

bool Backings::needsProc(std::uint64_t region) const {
  const Lock lock(mutex_);
  const auto entry = claims_.find(region);
  return entry != claims_.end() && !entry->second.passable;
}

Status Backings::lend(std::uint64_t region, bool has_proc, FileRange& range, int& fd) {
  const Lock lock(mutex_);
  const auto entry = claims_.find(region);
  if (entry == claims_.end()) return Status::NotFound("no such registration");
  const Claim& claim = entry->second;
  Allocation& allocation = *claim.allocation;
  range = {os::referTo(allocation.file.fd()), claim.offset};
  fd = -1;
  // A read-only seal would keep every later writable registration from being lent.
  if (has_proc && !(claim.passable && claim.writable)) return {};
  if (!claim.passable) {
    return Status::Unavailable("that buffer is shared only with peers that can open /proc/PID/fd");
  }
  if (allocation.sealed == Allocation::Sealed::kNo) {
    if (Status s = os::sealSharedFile(allocation.file, claim.writable); !s.ok()) return s;
    allocation.sealed =
        claim.writable ? Allocation::Sealed::kWritable : Allocation::Sealed::kReadOnly;
  }
  fd = allocation.file.fd();
  return {};
}

void Backings::release(std::uint64_t region) {
  const Lock lock(mutex_);
  claims_.erase(region);
}

}  // namespace moonquake::nearby
