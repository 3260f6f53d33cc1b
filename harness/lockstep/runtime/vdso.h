// Programs read the clock in the vDSO, without a system call, so its functions are overwritten.
#pragma once

namespace moonquake::lockstep {

/// From now on they give virtual time in a session, and make the system call outside one. Returns
/// 0, or a negated errno.
long patchVdso();

}  // namespace moonquake::lockstep
