#include "harness/actions/fault_hook.h"
#include "harness/actions/network_faults.h"

#include <cerrno>

namespace moonquake::harness {
namespace {

void failStreamCalls(Strike& strike) {
  const auto fail = [&strike](std::string_view call, Purpose purpose) {
    const Values& values = strike.fault.values;
    const bool control = purpose == Purpose::kControl;
    // An engine that cannot listen on its control port does not start, and that is all.
    if (call != values.word("call") || (control && call == "listen")) return 0;
    if (values.has("only") && (values.word("only") == "control") != control) return 0;
    if (!strike.hit()) return 0;
    return call == "listen" || call == "connect" ? EMFILE : ETIMEDOUT;
  };
  for (const NodeIndex node : strike.nodes) {
    addUntilUndone(strike, strike.cluster.seams(node).streams().hooks,
                   std::make_shared<StreamHook>(fail));
  }
}

Harm refusesStreams(const Fault& fault) {
  Harm harm = silencesNetwork(fault);
  harm.kind = Harm::Kind::kRefusal;
  harm.rdma = false;
  return harm;
}

}  // namespace

Action streamFailAction() {
  return {.spec = {.name = "stream_fail",
                   .help = "A call on a stream fails, and that stream is lost. Sim only.",
                   .kind = ActionKind::kOperations,
                   .keys = {{.name = "call",
                             .type = ValueType::kWord,
                             .help = "Which call. The control port's `listen` is spared.",
                             .words = {"listen", "connect", "read", "write"},
                             .required = true},
                            onlyStreamsKey()},
                   .traits = {.sim_only = true}},
          .harm = refusesStreams,
          .impose = failStreamCalls};
}

}  // namespace moonquake::harness
