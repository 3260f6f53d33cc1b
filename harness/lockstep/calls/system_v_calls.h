// System V shared memory. The segments are real, but their keys and ids are the session's own, so
// that other runs on the machine neither meet them nor change them.
#pragma once

namespace moonquake::lockstep {

/// Returns -1 if the session has no such segment.
int realSegmentId(int id);

/// Removes those that the programs have left.
void removeSegments();

}  // namespace moonquake::lockstep
