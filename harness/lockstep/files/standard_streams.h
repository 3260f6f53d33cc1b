// Programs buffer, seek and colour their output by whether it is a terminal, a file or a pipe. So
// the standard streams all look like pipes that are always ready, and any wait for them is real.
#pragma once

#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {

/// Gives the current process's descriptors 0 to 2 their files. The reserved ones must be open.
void disguiseStandardStreams();

/// It fills the buffers unless the input ends, however the input arrives. A terminal has no input.
long readStream(const StandardStream& stream, Buffers buffers);
long writeStream(const StandardStream& stream, Buffers buffers);

}  // namespace moonquake::lockstep
