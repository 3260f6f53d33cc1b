#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t cancel(Strike& strike, NodeIndex node) {
  App* app = strike.cluster.app(node);
  return app == nullptr ? 0 : app->cancelBatches(strike.fault.peers);
}

}  // namespace

Action cancelAction() {
  return {.spec = {.name = "cancel",
                   .help = "The node cancels the batches that it has in flight.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.peer = true},
                   .traits = {.waits_for_work = true}},
          .act = cancel};
}

}  // namespace moonquake::harness
