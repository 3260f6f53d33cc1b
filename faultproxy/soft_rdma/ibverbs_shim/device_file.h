#pragma once

#include <string_view>

namespace moonquake::shim {

/// The device file that the shim's devices report. `stat` and `access` treat it as /dev/null.
inline constexpr std::string_view kDeviceFile = "/dev/infiniband/uverbs-moonquake";

}  // namespace moonquake::shim
