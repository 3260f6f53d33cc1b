// How the entry points of ThreadSanitizer's instrumentation reach the scheduler. A process may have
// several copies of them, each in its own object, but has at most one scheduler.
#pragma once

#include <cstddef>
#include <cstdint>

namespace moonquake::lockstep {

enum class Access : std::uint8_t {
  kRead,
  kWrite,
  /// An atomic operation that will leave the value as it is: a load, or a try of a lock that is
  /// held.
  kAtomicRead,
  kAtomicWrite,
};

}  // namespace moonquake::lockstep

/// The calling thread is about to access that memory, from the code at `site`. The symbol is null
/// in a process that has no scheduler.
extern "C" [[gnu::weak, gnu::visibility("default")]] void moonquakeBeforeAccess(
    const volatile void* address, moonquake::lockstep::Access access, const void* site);
