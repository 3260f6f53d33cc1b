#pragma once

#include <moonquake/status.h>

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/platform/os/file_descriptor.h"

namespace moonquake::file {

/// What a segment's name starts with if it is a file's path.
inline constexpr std::string_view kScheme = "file://";

/// The file that one `openSegment` found. Thread-safe.
class OpenFile {
 public:
  /// The same for every path and descriptor of one file.
  struct Inode {
    std::uint64_t device = 0;
    std::uint64_t number = 0;
    auto operator<=>(const Inode&) const = default;
  };

  /// Only regular files and block devices have bytes at offsets.
  static Status checkKind(std::uint32_t mode);
  static Status adopt(os::Descriptor descriptor, bool writable,
                      std::shared_ptr<const OpenFile>& file);

  int fd() const { return descriptor_.fd(); }
  bool writable() const { return writable_; }
  const Inode& inode() const { return inode_; }
  /// As it is now.
  std::uint64_t size() const;
  /// Whether it has lost its last name since it was opened.
  bool removed() const;

 private:
  os::Descriptor descriptor_;
  bool writable_ = false;
  bool named_ = false;
  Inode inode_;
};

}  // namespace moonquake::file
