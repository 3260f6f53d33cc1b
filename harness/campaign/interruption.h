// Ctrl-C, SIGTERM and SIGHUP as a request to stop and save.
#pragma once

namespace moonquake::cli {

/// From now on those signals only make `interrupted` true. Children inherit this, so a signal to
/// the whole group is not taken for their crash. Under nohup, SIGHUP stays ignored.
void catchInterruptions();

bool interrupted();

/// Dies of the signal that was caught, if any, so that a calling shell stops too.
void passOnInterruption();

}  // namespace moonquake::cli
