#include "harness/workload/driver_faults.h"

#include "harness/scenario/action_spec.h"

#include <algorithm>

namespace moonquake::harness {

bool failsCall(const Spell& spell, std::string_view call) {
  return spell.fault != nullptr && spell.fault->action != nullptr &&
         spell.fault->action->name == "verbs_fail" && spell.fault->values.word("call") == call;
}

bool DriverFaults::fail(std::string_view call) const {
  return std::ranges::any_of(history_.spells(), [&](const Spell& spell) {
    return spell.node == node_ && spell.overlaps(since_, history_.now()) && failsCall(spell, call);
  });
}

}  // namespace moonquake::harness
