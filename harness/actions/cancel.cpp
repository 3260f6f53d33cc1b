#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t cancelBatches(ActiveFault& active, NodeIndex node) {
  WorkloadApp* app = active.cluster.app(node);
  return app == nullptr ? 0 : app->cancelBatches(active.fault.peers);
}

}  // namespace

FaultAction cancelAction() {
  return {.spec = {.name = "cancel",
                   .help = "The node cancels the batches that it has in flight.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.peer = true},
                   .traits = {.waits_for_work = true},
                   .required_call = {.capability = &EngineCapabilities::has_cancel,
                                     .name = "cancelTransfer"}},
          .inject = cancelBatches};
}

}  // namespace moonquake::harness
