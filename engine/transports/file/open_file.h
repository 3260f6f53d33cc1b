#pragma once

#include <moonquake/status.h>

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/util/file_descriptor.h"

namespace moonquake::file {

/// The prefix of a segment name that is a file's path.
inline constexpr std::string_view kScheme = "file://";

/// The file that one `openSegment` call opened. Thread-safe.
class OpenFile {
 public:
  /// Identifies a file, whichever path or descriptor leads to it.
  struct Inode {
    std::uint64_t device = 0;
    std::uint64_t number = 0;
    auto operator<=>(const Inode&) const = default;
  };

  /// Accepts only regular files and block devices, since nothing else can be accessed by offset.
  static Status checkFileType(std::uint32_t mode);
  static Status adopt(FileDescriptor descriptor, bool writable,
                      std::shared_ptr<const OpenFile>& file);

  int fd() const { return descriptor_.fd(); }
  bool writable() const { return writable_; }
  const Inode& inode() const { return inode_; }
  /// Returns the file's current size.
  std::uint64_t size() const;
  /// Whether the file's last link has been removed since it was opened.
  bool removed() const;

 private:
  FileDescriptor descriptor_;
  bool writable_ = false;
  bool was_linked_ = false;
  Inode inode_;
};

}  // namespace moonquake::file
