// Stopping engines when the process is told to end.
#pragma once

#include <moonquake/status.h>

namespace moonquake::bindings {

/// From now on `exit`, SIGTERM and SIGINT shut down each Instance that `stopsWithProcess`. After a
/// signal the process then exits, with 128 plus its number. It replaces the program's handlers.
Status installShutdownHandlers();

}  // namespace moonquake::bindings
