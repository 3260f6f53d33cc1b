#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t misaim(Strike& strike, NodeIndex node) {
  App* app = strike.cluster.app(node);
  return app == nullptr ? 0 : app->misaim(strike.fault.peers);
}

bool sentStrayTask(const Spell& spell, const Lane& lane) {
  return lane.source.index == spell.node && lane.last_astray >= spell.begin;
}

}  // namespace

Action strayRequestAction() {
  return {.spec = {.name = "stray_request",
                   .help = "The node's next task in each flow is aimed just past its target's "
                           "buffer, and must fail.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.peer = true},
                   .traits = {.waits_for_work = true}},
          .act = misaim,
          .concerns = sentStrayTask};
}

}  // namespace moonquake::harness
