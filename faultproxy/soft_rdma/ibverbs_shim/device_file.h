#pragma once

#include <string_view>

namespace moonquake::standin {

/// Where the stand-in's devices say that their file is. To `stat` and `access` it is /dev/null.
inline constexpr std::string_view kDeviceFile = "/dev/infiniband/uverbs-moonquake";

}  // namespace moonquake::standin
