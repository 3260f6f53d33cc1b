#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t reregister(Strike& strike, NodeIndex node) {
  App* app = strike.cluster.app(node);
  return app == nullptr ? 0 : app->reregister();
}

}  // namespace

Action reregisterAction() {
  return {
      .spec =
          {.name = "reregister",
           .help =
               "The node unregisters its buffers, and registers new ones at the same addresses.",
           .kind = ActionKind::kSingleAct,
           .traits = {.replaces_memory = true}},
      .act = reregister};
}

}  // namespace moonquake::harness
