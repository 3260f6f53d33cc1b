// Takes the turn from a thread that loops without any call. The monitor interrupts such a thread
// again and again. If its registers repeat, it is single-stepped. Only a loop that changes nothing
// is passed over, so that the run does not depend on when it was interrupted.
#pragma once

#include <ucontext.h>

namespace moonquake::lockstep {

/// The monitor has interrupted the calling thread, which may no longer have the turn.
void onSampleRequest(ucontext_t& context);
/// The calling thread has run one instruction with the trap flag set.
void onSingleStep(ucontext_t& context);

}  // namespace moonquake::lockstep
