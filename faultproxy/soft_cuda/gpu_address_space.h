#pragma once

#include <moonquake/internal/cuda.h>

#include <cstddef>
#include <map>
#include <memory>

#include "faultproxy/soft_rdma/fabric/owned_fd.h"

namespace moonquake::soft {

/// The bytes of an allocation: a file in memory, mapped where no program looks.
class Backing {
 public:
  /// Null, with errno set, if it cannot be mapped.
  static std::shared_ptr<Backing> map(OwnedFd file, std::uint64_t length);
  Backing(OwnedFd file, std::byte* bytes, std::uint64_t length);
  ~Backing();

  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;

  int fd() const { return file_.get(); }
  std::uint64_t inode() const;
  std::byte* bytes() const { return bytes_; }
  std::uint64_t length() const { return length_; }

 private:
  OwnedFd file_;
  std::byte* const bytes_;
  const std::uint64_t length_;
};

/// One process's device addresses, which the CPU cannot use, and its pinned ranges. As in CUDA, a
/// freed address is soon given out again. Not thread-safe.
class AddressSpace {
 public:
  enum class Kind : std::uint8_t { kAllocated, kImported, kFreed, kPinned };

  struct Block {
    Kind kind = Kind::kFreed;
    int device = 0;
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    std::shared_ptr<Backing> backing{};
    int opens = 1;
    int copies = 0;  ///< That have started, and not ended.
  };

  AddressSpace() = default;
  ~AddressSpace();

  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;

  /// Null if there is no address space left.
  Block* place(Kind kind, int device, std::shared_ptr<Backing> backing);
  void pin(std::uint64_t base, std::uint64_t length);
  void remove(Block& block);

  /// Null for ordinary host memory.
  Block* at(std::uint64_t address);
  /// This process's allocation of that file, or else that device's mapping of it.
  Block* withInode(std::uint64_t inode, int device);
  std::uint64_t count(Kind kind) const;

 private:
  std::map<std::uint64_t, Block> blocks_;
};

}  // namespace moonquake::soft
