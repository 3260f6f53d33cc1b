// FIFOs. The name is a real file, and opening it gives one end of an emulated pipe.
#pragma once

#include <optional>

namespace moonquake::lockstep {

/// Returns a descriptor or a negated errno, or nothing if the real path is not that of a FIFO.
std::optional<long> openIfNamedPipe(int folder, const char* path, int flags);

}  // namespace moonquake::lockstep
