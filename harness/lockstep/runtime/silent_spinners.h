// Takes the turn from a thread that loops without any call. The monitor interrupts such a thread
// again and again. If its registers repeat, the loop is taken to change nothing, so that the run
// does not depend on when it was interrupted.
#pragma once

#include <ucontext.h>

namespace moonquake::lockstep {

/// The monitor has interrupted the calling thread, which may no longer have the turn.
void onSampleRequest(const ucontext_t& context);

}  // namespace moonquake::lockstep
