#include "faultproxy/soft_cuda/gpu_address_space.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace moonquake::soft {

std::shared_ptr<Backing> Backing::map(OwnedFd file, std::uint64_t length) {
  void* bytes = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (bytes == MAP_FAILED) return nullptr;
  return std::make_shared<Backing>(std::move(file), static_cast<std::byte*>(bytes), length);
}

Backing::Backing(OwnedFd file, std::byte* bytes, std::uint64_t length)
    : file_(std::move(file)), bytes_(bytes), length_(length) {}

Backing::~Backing() { munmap(bytes_, length_); }

std::uint64_t Backing::inode() const {
  struct stat facts{};
  fstat(fd(), &facts);
  return facts.st_ino;
}

AddressSpace::~AddressSpace() {
  for (const auto& [base, block] : blocks_) {
    if (block.kind != Kind::kPinned) munmap(reinterpret_cast<void*>(base), block.length);
  }
}

AddressSpace::Block* AddressSpace::place(Kind kind, int device, std::shared_ptr<Backing> backing) {
  const std::uint64_t length = backing->length();
  const auto freed = std::ranges::find_if(blocks_, [length](const auto& entry) {
    return entry.second.kind == Kind::kFreed && entry.second.length == length;
  });
  void* start = freed != blocks_.end() ? reinterpret_cast<void*>(freed->first)
                                       : mmap(nullptr, length, PROT_NONE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const auto base = reinterpret_cast<std::uint64_t>(start);
  return &(blocks_[base] = {kind, device, base, length, std::move(backing)});
}

void AddressSpace::pin(std::uint64_t base, std::uint64_t length) {
  blocks_[base] = {.kind = Kind::kPinned, .base = base, .length = length};
}

void AddressSpace::remove(Block& block) {
  if (block.kind == Kind::kPinned) {
    blocks_.erase(std::uint64_t{block.base});
  } else {
    block = {.kind = Kind::kFreed, .base = block.base, .length = block.length};
  }
}

AddressSpace::Block* AddressSpace::at(std::uint64_t address) {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  Block& block = std::prev(after)->second;
  return address - block.base < block.length ? &block : nullptr;
}

AddressSpace::Block* AddressSpace::withInode(std::uint64_t inode, int device) {
  for (auto& [base, block] : blocks_) {
    const bool counts =
        block.kind == Kind::kAllocated || (block.kind == Kind::kImported && block.device == device);
    if (counts && block.backing->inode() == inode) return &block;
  }
  return nullptr;
}

std::uint64_t AddressSpace::count(Kind kind) const {
  return std::ranges::count_if(blocks_,
                               [kind](const auto& entry) { return entry.second.kind == kind; });
}

}  // namespace moonquake::soft
