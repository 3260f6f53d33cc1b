// Copies to and from an address in this process that a caller gave as an integer. The kernel does
// the copy, so a bad address is an error and not a segfault. After an error, a prefix may have been
// copied.
#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <span>

namespace moonquake::bindings {

Status checkedWrite(std::uint64_t address, std::span<const char> bytes);
Status checkedRead(std::uint64_t address, std::span<char> bytes);

}  // namespace moonquake::bindings
