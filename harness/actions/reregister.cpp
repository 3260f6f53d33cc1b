#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t reregister(ActiveFault& active, NodeIndex node) {
  WorkloadApp* app = active.cluster.app(node);
  return app == nullptr ? 0 : app->reregister();
}

}  // namespace

FaultAction reregisterAction() {
  return {
      .spec =
          {.name = "reregister",
           .help =
               "The node unregisters its buffers, and registers new ones at the same addresses.",
           .kind = ActionKind::kSingleAct,
           .traits = {.replaces_memory = true}},
      .inject = reregister};
}

}  // namespace moonquake::harness
