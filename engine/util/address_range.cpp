#include "engine/util/address_range.h"

#include <fmt/core.h>

namespace moonquake {

std::string Range::describe() const { return fmt::format("{} bytes at {:#x}", length, base); }

}  // namespace moonquake
