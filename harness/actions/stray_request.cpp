#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t aimNextTasksOutOfRange(ActiveFault& active, NodeIndex node) {
  WorkloadApp* app = active.cluster.app(node);
  return app == nullptr ? 0 : app->aimOutOfRange(active.fault.peers);
}

bool sentOutOfRangeTask(const FaultInterval& interval, const FlowPair& flow_pair) {
  return flow_pair.source.index == interval.node && flow_pair.last_out_of_range >= interval.begin;
}

}  // namespace

FaultAction strayRequestAction() {
  return {.spec = {.name = "stray_request",
                   .help = "The node's next task in each flow addresses memory just past its "
                           "target's buffer, and must fail.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.peer = true},
                   .traits = {.waits_for_work = true}},
          .inject = aimNextTasksOutOfRange,
          .affects = sentOutOfRangeTask};
}

}  // namespace moonquake::harness
