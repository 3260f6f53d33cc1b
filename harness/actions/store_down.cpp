#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void stopStore(ActiveFault& active) {
  active.cluster.takeStoreDown(active.fault.values.flag("wipe"));
  active.countHits(1);
  active.onUndo([&active] { active.cluster.bringStoreUp(); });
}

std::string checkHasStore(const Fault& fault, const Scenario& scenario) {
  if (!scenario.store) return "there is no store to take down; add \"store: true\" at the top";
  if (fault.when || fault.nodes.size() == scenario.nodes.size()) return "";
  return "the store goes down for every node, so \"node\" does nothing without \"when\"";
}

}  // namespace

// The action has no impact, since no task depends on the metadata store.
FaultAction storeDownAction() {
  return {.spec = {.name = "store_down",
                   .help = "The metadata store drops its open connections and all new ones.",
                   .kind = ActionKind::kCondition,
                   .keys = {{.name = "wipe",
                             .type = ValueType::kFlag,
                             .help = "The store comes back empty."}},
                   .check = checkHasStore},
          .activate = stopStore};
}

}  // namespace moonquake::harness
