#pragma once

#include <moonquake/types.h>

#include <cstdint>

#include "engine/util/address_range.h"
#include "engine/util/transport_types.h"

namespace moonquake {

/// A registration, here or at a peer, as far as a request needs to know it.
struct RegionMatch {
  std::uint64_t id = 0;  ///< 0 for none.
  Range range;
  Permission perm = kGlobalReadWrite;
  TransportMask transports = 0;
  bool gaining = false;  ///< It may yet be put on another transport.
  TransportMask staged = 0;
  TransportMask source_only = 0;  ///< Others, for which it can be a request's local end.
  /// For a peer's, as in RegionInfo.
  Duration since{0};
  Duration vacated{0};
};

}  // namespace moonquake
