#include "faultproxy/soft_cuda/gpu_address_space.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace moonquake::soft {

std::shared_ptr<BackingFile> BackingFile::map(FileDescriptor file, std::uint64_t length) {
  void* bytes = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
  if (bytes == MAP_FAILED) return nullptr;
  return std::make_shared<BackingFile>(std::move(file), static_cast<std::byte*>(bytes), length);
}

BackingFile::BackingFile(FileDescriptor file, std::byte* bytes, std::uint64_t length)
    : file_(std::move(file)), bytes_(bytes), length_(length) {}

BackingFile::~BackingFile() { munmap(bytes_, length_); }

std::uint64_t BackingFile::inode() const {
  struct stat status{};
  fstat(fd(), &status);
  return status.st_ino;
}

GpuAddressSpace::~GpuAddressSpace() {
  for (const auto& [base, block] : blocks_) {
    if (block.kind != BlockKind::kPinned) munmap(reinterpret_cast<void*>(base), block.length);
  }
}

GpuAddressSpace::Block* GpuAddressSpace::addBlock(BlockKind kind, int device,
                                                  std::shared_ptr<BackingFile> backing) {
  const std::uint64_t length = backing->length();
  const auto freed = std::ranges::find_if(blocks_, [length](const auto& entry) {
    return entry.second.kind == BlockKind::kFreed && entry.second.length == length;
  });
  void* start = freed != blocks_.end() ? reinterpret_cast<void*>(freed->first)
                                       : mmap(nullptr, length, PROT_NONE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const auto base = reinterpret_cast<std::uint64_t>(start);
  return &(blocks_[base] = {kind, device, base, length, std::move(backing)});
}

void GpuAddressSpace::pin(std::uint64_t base, std::uint64_t length) {
  blocks_[base] = {.kind = BlockKind::kPinned, .base = base, .length = length};
}

void GpuAddressSpace::remove(Block& block) {
  if (block.kind == BlockKind::kPinned) {
    blocks_.erase(std::uint64_t{block.base});
  } else {
    block = {.kind = BlockKind::kFreed, .base = block.base, .length = block.length};
  }
}

GpuAddressSpace::Block* GpuAddressSpace::blockAt(std::uint64_t address) {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  Block& block = std::prev(after)->second;
  return address - block.base < block.length ? &block : nullptr;
}

GpuAddressSpace::Block* GpuAddressSpace::findByInode(std::uint64_t inode, int device) {
  for (auto& [base, block] : blocks_) {
    const bool eligible = block.kind == BlockKind::kAllocated ||
                          (block.kind == BlockKind::kImported && block.device == device);
    if (eligible && block.backing->inode() == inode) return &block;
  }
  return nullptr;
}

std::uint64_t GpuAddressSpace::count(BlockKind kind) const {
  return std::ranges::count_if(blocks_,
                               [kind](const auto& entry) { return entry.second.kind == kind; });
}

}  // namespace moonquake::soft
