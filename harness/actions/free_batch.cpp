#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t freeBatches(ActiveFault& active, NodeIndex node) {
  WorkloadApp* app = active.cluster.app(node);
  return app == nullptr ? 0 : app->freeBatches(active.fault.peers);
}

}  // namespace

FaultAction freeBatchAction() {
  return {
      .spec =
          {.name = "free_batch",
           .help =
               "The node frees the batches that it has in flight, and unregisters their buffers.",
           .kind = ActionKind::kSingleAct,
           .scope = {.peer = true},
           .traits = {.waits_for_work = true}},
      .inject = freeBatches};
}

}  // namespace moonquake::harness
