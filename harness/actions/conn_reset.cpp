#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

std::size_t resetStreams(Strike& strike, NodeIndex node) {
  sim::Rule where = placeRule(strike, {});
  where.nodes = {static_cast<sim::HostId>(node)};
  return strike.cluster.resetStreams(where);
}

Harm cutsStreams(const Fault& fault) {
  Harm harm = silencesNetwork(fault);
  harm.rdma = false;
  return harm;
}

}  // namespace

Action connResetAction() {
  return {.spec = {.name = "conn_reset",
                   .help = "Open streams are reset at both ends, and what was on its way is lost.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.peer = true},
                   .keys = {onlyStreamsKey()}},
          .harm = cutsStreams,
          .act = resetStreams};
}

}  // namespace moonquake::harness
