#include "engine/lending/backings.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "engine/system/shared_file.h"

namespace moonquake::nearby {
namespace {

// Each is also a mapping in every neighbour, of which a process may have 65,530 by default.
constexpr std::uint64_t kMaxFiles = 4096;
// The most memory that is held twice while a backing is replaced.
constexpr std::uint64_t kReplacedAtOnce = 64 << 20;

std::uint64_t wholePages(std::uint64_t bytes) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

std::byte* pointerTo(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }

// The kernel would grant a file of any size, and kill the process when it is filled.
bool fitsThisMachine(std::uint64_t size) {
  struct sysinfo machine{};
  return sysinfo(&machine) == 0 && size / machine.mem_unit <= machine.totalram + machine.totalswap;
}

}  // namespace

class Backings::File {
 public:
  /// Null if there cannot be another: these leave the program three quarters of its descriptors.
  static std::shared_ptr<File> create(std::uint64_t size) {
    auto file = std::make_shared<File>(size);
    rlimit limit{};
    const bool made = getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                      count() <= std::min<std::uint64_t>(limit.rlim_cur / 4, kMaxFiles) &&
                      os::createSharedFile("moonquake", size, file->descriptor).ok();
    return made ? file : nullptr;
  }

  explicit File(std::uint64_t bytes) : size(bytes) { ++count(); }
  ~File() { --count(); }

  /// Copies what is mapped at `from`, less the pages that were never touched.
  void copyOut(std::uint64_t offset, std::uint64_t length, const std::byte* from,
               std::byte* to) const {
    const auto seek = [&](std::uint64_t at, int whence, std::uint64_t if_unknown) {
      const off_t found = lseek(descriptor.fd(), static_cast<off_t>(offset + at), whence);
      if (found < 0) return errno == ENXIO ? length : if_unknown;
      return std::min<std::uint64_t>(found - offset, length);
    };
    for (std::uint64_t at = seek(0, SEEK_DATA, 0); at < length;) {
      const std::uint64_t end = std::max(seek(at, SEEK_HOLE, length), at + 1);
      std::memcpy(to + at, from + at, end - at);
      at = seek(end, SEEK_DATA, end);
    }
  }

  /// Frees those pages now, though a neighbour may still map them. A read-only file keeps them.
  void discard(std::uint64_t offset, std::uint64_t length) const {
    fallocate(descriptor.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(offset), static_cast<off_t>(length));
  }

  const std::uint64_t size;
  os::Descriptor descriptor;
  std::atomic<bool> lent{false};

 private:
  static std::atomic<std::uint64_t>& count() {
    static std::atomic<std::uint64_t> in_this_process{0};
    return in_this_process;
  }
};

std::shared_ptr<void> Backings::allocate(std::size_t size) {
  if (!fitsThisMachine(size)) return nullptr;
  const std::uint64_t length = wholePages(size);
  std::shared_ptr<File> file = File::create(length);
  const auto mapping = std::make_shared<os::Mapping>();
  if (!file || !os::Mapping::ofOwn(file->descriptor, length, *mapping).ok()) return nullptr;

  const auto base = reinterpret_cast<std::uint64_t>(mapping->data());
  const Lock layout(layout_mutex_);
  pieces_[base] = {length, std::move(file), 0};
  const Lock lock(mutex_);
  sizes_[base] = size;
  return {mapping->data(), [this, base, length, mapping](void*) {
            const Lock layout_again(layout_mutex_);
            erasePieces(base, length);
            const Lock lock_again(mutex_);
            sizes_.erase(base);
          }};
}

void Backings::claim(std::uint64_t region, std::uint64_t base, std::uint64_t length,
                     Permission perm) {
  if (perm == kLocalReadWrite || base != wholePages(base)) return;
  bool whole = false;
  {
    const Lock lock(mutex_);
    const auto after = sizes_.upper_bound(base);
    if (after == sizes_.begin()) return;
    const auto [start, size] = *std::prev(after);
    const std::uint64_t end = base + length;
    if (end > start + size || (end != start + size && end != wholePages(end))) return;
    whole = base == start && end == start + size;
  }
  length = wholePages(length);

  const Lock layout(layout_mutex_);
  const Piece present = backingOf(base, length);
  Claim claim{base, present.file, perm == kGlobalReadWrite};
  if (!whole) claim.home = present;
  if (!whole || !claim.file) {
    claim.file = File::create(length);
    if (!claim.file || !replace(base, {length, claim.file, 0}).ok()) return;
  }
  const Lock lock(mutex_);
  claims_[region] = std::move(claim);
}

bool Backings::claimed(std::uint64_t region) const {
  const Lock lock(mutex_);
  return claims_.contains(region);
}

Status Backings::lend(std::uint64_t region, int& fd) {
  const Lock lock(mutex_);
  const auto entry = claims_.find(region);
  if (entry == claims_.end()) return Status::NotFound("no such registration");
  Claim& claim = entry->second;
  if (!claim.file->lent) {
    Status status = os::sealSharedFile(claim.file->descriptor, claim.writable);
    if (!status.ok()) return status;
    claim.file->lent = true;
  }
  fd = claim.file->descriptor.fd();
  return {};
}

Status Backings::reclaim(std::uint64_t region) {
  if (!claimed(region)) return {};
  const Lock layout(layout_mutex_);
  Claim claim;
  if (const Lock lock(mutex_); auto entry = claims_.extract(region)) claim = entry.mapped();
  if (!claim.file || (!claim.file->lent && !claim.home)) return {};
  const std::uint64_t length = claim.file->size;
  // With no file to be had, the memory becomes private until it is next registered.
  const Status status =
      replace(claim.base, claim.home ? *claim.home : Piece{length, File::create(length), 0});
  if (!claim.file->lent) return {};
  return status.withContext("the buffer is unregistered, but its peers on this host still map it");
}

Status Backings::reclaimAll() {
  {
    const Lock lock(mutex_);
    std::erase_if(claims_, [](const auto& entry) { return !entry.second.file->lent; });
  }
  Status first_error;
  for (;;) {
    std::uint64_t region = 0;
    if (const Lock lock(mutex_); !claims_.empty()) region = claims_.begin()->first;
    if (region == 0) break;
    if (Status status = reclaim(region); first_error.ok()) first_error = std::move(status);
  }
  const Lock layout(layout_mutex_);  // Another thread may be in the middle of the last.
  return first_error;
}

Backings::Piece Backings::backingOf(std::uint64_t base, std::uint64_t length) const {
  const auto& [start, piece] = *std::prev(pieces_.upper_bound(base));
  if (!piece.file || piece.file->lent || base + length > start + piece.length) {
    return {length, nullptr, 0};
  }
  return {length, piece.file, piece.offset + (base - start)};
}

Status Backings::replace(std::uint64_t base, const Piece& backing) {
  const auto& [length, file, offset] = backing;
  const os::Descriptor none;
  os::Mapping fresh;
  if (Status s = os::Mapping::ofOwn(file ? file->descriptor : none, length, fresh, offset);
      !s.ok()) {
    return s;
  }
  fresh.placeLike(pointerTo(base));
  for (std::uint64_t at = base; at < base + length;) {
    cutAt(at);
    cutAt(std::min(at + kReplacedAtOnce, base + length));
    Piece& piece = pieces_.at(at);
    if (piece.file) {
      piece.file->copyOut(piece.offset, piece.length, pointerTo(at), fresh.data());
    } else {
      std::memcpy(fresh.data(), pointerTo(at), piece.length);
    }
    if (Status status = fresh.moveFront(piece.length, pointerTo(at)); !status.ok()) return status;
    if (piece.file) piece.file->discard(piece.offset, piece.length);
    piece = {piece.length, file, offset + (at - base)};
    at += piece.length;
  }
  erasePieces(base, length);
  pieces_[base] = backing;
  joinAt(base + length);
  joinAt(base);
  return {};
}

void Backings::cutAt(std::uint64_t address) {
  auto& [start, piece] = *std::prev(pieces_.upper_bound(address));
  const std::uint64_t kept = address - start;
  if (kept == 0 || kept >= piece.length) return;
  pieces_[address] = {piece.length - kept, piece.file, piece.offset + kept};
  piece.length = kept;
}

void Backings::joinAt(std::uint64_t address) {
  const auto later = pieces_.find(address);
  if (later == pieces_.end() || later == pieces_.begin()) return;
  Piece& earlier = std::prev(later)->second;
  if (!earlier.file || earlier.file != later->second.file) return;
  earlier.length += later->second.length;
  pieces_.erase(later);
}

void Backings::erasePieces(std::uint64_t base, std::uint64_t length) {
  pieces_.erase(pieces_.lower_bound(base), pieces_.lower_bound(base + length));
}

}  // namespace moonquake::nearby
