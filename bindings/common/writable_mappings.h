#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <vector>

#include "engine/util/address_range.h"

namespace moonquake::bindings {

/// A snapshot, from /proc/self/maps, of the memory that this process may read and write.
class WritableMappings {
 public:
  Status read();
  bool contains(const AddressRange& range) const;

 private:
  std::vector<AddressRange> writable_;  ///< Sorted by address, with adjacent ranges merged.
};

}  // namespace moonquake::bindings
