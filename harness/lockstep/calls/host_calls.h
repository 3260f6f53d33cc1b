// Every session sees the same host, whatever machine it runs on.
#pragma once

#include <cstddef>
#include <string_view>

namespace moonquake::lockstep {

inline constexpr int kHostCpus = 4;
inline constexpr std::size_t kHostMemoryBytes = std::size_t{64} << 30;
inline constexpr std::string_view kHostName = "lockstep";

/// Draws from the current thread's stream. Returns `size`, or -EFAULT.
long fillRandomly(void* buffer, std::size_t size);

}  // namespace moonquake::lockstep
