#pragma once

#include <moonquake/internal/cuda.h>

#include <cstddef>
#include <map>
#include <memory>

#include "engine/util/file_descriptor.h"

namespace moonquake::soft {

/// The storage of a simulated GPU allocation: a memfd, mapped at an address that programs never
/// see.
class BackingFile {
 public:
  /// Returns null, with errno set, if the file cannot be mapped.
  static std::shared_ptr<BackingFile> map(FileDescriptor file, std::uint64_t length);
  BackingFile(FileDescriptor file, std::byte* bytes, std::uint64_t length);
  ~BackingFile();

  BackingFile(const BackingFile&) = delete;
  BackingFile& operator=(const BackingFile&) = delete;

  int fd() const { return file_.fd(); }
  std::uint64_t inode() const;
  std::byte* bytes() const { return bytes_; }
  std::uint64_t length() const { return length_; }

 private:
  FileDescriptor file_;
  std::byte* const bytes_;
  const std::uint64_t length_;
};

/// Tracks one process's GPU addresses, which the CPU cannot access, and its pinned host ranges. As
/// in CUDA, a freed address is soon reused. Not thread-safe.
class GpuAddressSpace {
 public:
  enum class BlockKind : std::uint8_t { kAllocated, kImported, kFreed, kPinned };

  struct Block {
    BlockKind kind = BlockKind::kFreed;
    int device = 0;
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    std::shared_ptr<BackingFile> backing{};
    int open_count = 1;
    int copies_in_flight = 0;
  };

  GpuAddressSpace() = default;
  ~GpuAddressSpace();

  GpuAddressSpace(const GpuAddressSpace&) = delete;
  GpuAddressSpace& operator=(const GpuAddressSpace&) = delete;

  /// Returns null if there is no address space left.
  Block* addBlock(BlockKind kind, int device, std::shared_ptr<BackingFile> backing);
  void pin(std::uint64_t base, std::uint64_t length);
  void remove(Block& block);

  /// Returns null for ordinary host memory.
  Block* blockAt(std::uint64_t address);
  /// Returns this process's allocation of that file, or else that device's IPC mapping of it.
  Block* findByInode(std::uint64_t inode, int device);
  std::uint64_t count(BlockKind kind) const;

 private:
  std::map<std::uint64_t, Block> blocks_;
};

}  // namespace moonquake::soft
