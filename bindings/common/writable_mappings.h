#pragma once

#include <moonquake/status.h>

#include <vector>

#include "engine/util/address_range.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::bindings {

/// Tells which memory this process may read and write, from /proc/self/maps.
class WritableMappings {
 public:
  /// Prepares to query the kernel for each range. Linux has that query from 6.11, and on an older
  /// one this calls `read`.
  Status open();
  /// Takes a snapshot of the whole file, at a cost that grows with the number of mappings.
  Status read();
  /// One of the two above must have succeeded.
  bool contains(const AddressRange& range) const;

 private:
  FileDescriptor queried_file_;
  std::vector<AddressRange> writable_;  ///< Sorted by address, with adjacent ranges merged.
};

}  // namespace moonquake::bindings
