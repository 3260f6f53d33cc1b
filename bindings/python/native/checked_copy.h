// Copies to and from an address that a caller gave as a number. The kernel makes them, so a wrong
// address is an error and not a fault. After an error, a first part may have been copied.
#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <span>

namespace moonquake::bindings {

Status writeOwnMemory(std::uint64_t address, std::span<const char> bytes);
Status readOwnMemory(std::uint64_t address, std::span<char> bytes);

}  // namespace moonquake::bindings
