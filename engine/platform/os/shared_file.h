// Memory that processes share: a file with no name, whose size nobody can change, and its mappings.
#pragma once

#include <moonquake/status.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "engine/platform/os/file_descriptor.h"
#include "engine/platform/os/file_reference.h"

namespace moonquake::os {

/// Its pages are zero, and cost nothing until they are touched.
Status createSharedFile(const char* label, std::size_t size, Descriptor& file);

/// Before a file is given to another process, and for good. Unless `writable`, no descriptor or
/// later mapping of it can write, whoever holds or reopens it; those that exist still can.
Status sealSharedFile(const Descriptor& file, bool writable);

FileReference referTo(int fd);
/// Opens another process's file through /proc. The kernel allows that to a process that may inspect
/// the other: as a rule, one of the same user that can see it, or root's.
Status openSharedFile(pid_t owner, const FileReference& reference, bool writable, Descriptor& file);

/// Owns a range of the address space.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(other.release()) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  /// Writable. With no file, the memory is private.
  static Status ofOwn(const Descriptor& file, std::size_t size, Mapping& mapping);
  /// Of a file from another process, which is refused if touching it could raise SIGBUS. A forked
  /// child does not inherit it, and a core dump leaves it out. `offset` is whole pages.
  static Status ofReceived(const Descriptor& file, std::size_t size, bool writable,
                           Mapping& mapping, std::uint64_t offset = 0);

  explicit operator bool() const { return !bytes_.empty(); }
  std::byte* data() const { return bytes_.data(); }
  template <typename Layout>
  Layout& as() const {
    return *reinterpret_cast<Layout*>(bytes_.data());
  }

 private:
  static Status make(int fd, std::uint64_t offset, std::size_t size, int protection,
                     Mapping& mapping);
  std::span<std::byte> release() { return std::exchange(bytes_, {}); }

  std::span<std::byte> bytes_;
};

}  // namespace moonquake::os
