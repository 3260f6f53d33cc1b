#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <vector>

#include "engine/util/address_range.h"

namespace moonquake::bindings {

/// The memory that this process may read and write, as the kernel listed it at one moment.
class Mappings {
 public:
  Status read();
  bool cover(const Range& range) const;

 private:
  std::vector<Range> writable_;  ///< By rising address, with neighbours joined.
};

}  // namespace moonquake::bindings
