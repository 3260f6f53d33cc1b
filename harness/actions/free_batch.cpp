#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t freeBatches(Strike& strike, NodeIndex node) {
  App* app = strike.cluster.app(node);
  return app == nullptr ? 0 : app->freeBatches(strike.fault.peers);
}

}  // namespace

Action freeBatchAction() {
  return {
      .spec =
          {.name = "free_batch",
           .help =
               "The node frees the batches that it has in flight, and unregisters their buffers.",
           .kind = ActionKind::kSingleAct,
           .scope = {.peer = true},
           .traits = {.waits_for_work = true}},
      .act = freeBatches};
}

}  // namespace moonquake::harness
