#pragma once

#include <string>

#include "harness/process/file_io.h"

namespace moonquake::campaign {

/// An exclusive lock on a campaign's output folder. Without it, a second campaign's passes could
/// overwrite the first one's failures. The constructor throws std::runtime_error if another
/// campaign holds the lock.
class OutputFolderLock {
 public:
  explicit OutputFolderLock(const std::string& folder);
  ~OutputFolderLock();
  OutputFolderLock(const OutputFolderLock&) = delete;
  OutputFolderLock& operator=(const OutputFolderLock&) = delete;

 private:
  FileDescriptor folder_;
};

}  // namespace moonquake::campaign
