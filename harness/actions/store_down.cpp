#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void takeStoreAway(Strike& strike) {
  strike.cluster.takeStoreDown(strike.fault.values.flag("wipe"));
  strike.countHits(1);
  strike.onUndo([&strike] { strike.cluster.bringStoreUp(); });
}

std::string checkHasStore(const Fault& fault, const Scenario& scenario) {
  if (!scenario.store) return "there is no store to take down; add \"store: true\" at the top";
  if (fault.when || fault.nodes.size() == scenario.nodes.size()) return "";
  return "the store goes down for every node, so \"node\" does nothing without \"when\"";
}

}  // namespace

// It has no harm: a task owes the store nothing.
Action storeDownAction() {
  return {
      .spec = {.name = "store_down",
               .help = "The metadata store drops its connections, and each new one.",
               .kind = ActionKind::kCondition,
               .keys = {{.name = "wipe", .type = ValueType::kFlag, .help = "It comes back empty."}},
               .check = checkHasStore},
      .impose = takeStoreAway};
}

}  // namespace moonquake::harness
