#include "harness/actions/action.h"
#include "harness/workload/app.h"

namespace moonquake::harness {
namespace {

std::size_t fence(Strike& strike, NodeIndex node) {
  App* app = strike.cluster.app(node);
  return app == nullptr ? 0 : app->fence(strike.fault.peers);
}

}  // namespace

Action fenceAction() {
  return {.spec = {.name = "fence",
                   .help = "The node calls `fencePeer`, and at once overwrites that peer's slots.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.peer = true}},
          .act = fence};
}

}  // namespace moonquake::harness
