// Shuts engines down when the process exits or is told to terminate.
#pragma once

#include <moonquake/status.h>

namespace moonquake::bindings {

/// Makes `exit`, SIGTERM and SIGINT shut down each EngineInstance that `stopsWithProcess`. After a
/// signal, the process then exits with 128 plus the signal's number. This replaces the program's
/// own handlers.
Status installShutdownHandlers();

}  // namespace moonquake::bindings
