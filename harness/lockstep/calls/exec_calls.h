#pragma once

namespace moonquake::lockstep {

/// Brings the current process's state up to date, from inside the program that execve has loaded.
void finishExec();

}  // namespace moonquake::lockstep
