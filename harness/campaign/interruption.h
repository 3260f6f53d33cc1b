// Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop and save the results.
#pragma once

namespace moonquake::campaign {

/// From now on those signals only make `interrupted` return true. Children inherit the handlers, so
/// a signal to the whole process group is not mistaken for their crash. Under nohup, SIGHUP stays
/// ignored.
void catchInterruptions();

bool interrupted();

/// Re-raises the caught signal, if any, with its default action, so that a calling shell stops too.
void reraiseInterruption();

}  // namespace moonquake::campaign
