#include "harness/workload/verbs_teardown_faults.h"

#include "harness/scenario/action_spec.h"

#include <algorithm>

namespace moonquake::harness {

bool failsCall(const FaultInterval& interval, std::string_view call) {
  return interval.fault != nullptr && interval.fault->action != nullptr &&
         interval.fault->action->name == "verbs_fail" &&
         interval.fault->values.word("call") == call;
}

bool VerbsTeardownFaults::failed(std::string_view call) const {
  return std::ranges::any_of(history_.faultIntervals(), [&](const FaultInterval& interval) {
    return interval.node == node_ && interval.overlaps(since_, history_.now()) &&
           failsCall(interval, call);
  });
}

}  // namespace moonquake::harness
