#pragma once

#include <string>

#include "harness/process/checked_fd.h"

namespace moonquake::cli {

/// Keeps a second campaign out of a folder, where its passes would replace the first one's
/// failures. Throws std::runtime_error if one is there.
class FolderClaim {
 public:
  explicit FolderClaim(const std::string& folder);
  ~FolderClaim();
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;

 private:
  harness::Descriptor folder_;
};

}  // namespace moonquake::cli
