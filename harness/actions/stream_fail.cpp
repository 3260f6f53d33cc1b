#include "harness/actions/fault_hook.h"
#include "harness/actions/network_faults.h"

#include <cerrno>

namespace moonquake::harness {
namespace {

void failStreamCalls(ActiveFault& active) {
  const auto fail = [&active](std::string_view call, Purpose purpose) {
    const ParsedValues& values = active.fault.values;
    const bool control = purpose == Purpose::kControl;
    // The control port's `listen` is never hit, since the engine would simply not start.
    if (call != values.word("call") || (control && call == "listen")) return 0;
    if (values.has("only") && (values.word("only") == "control") != control) return 0;
    if (!active.tryHit()) return 0;
    return call == "listen" || call == "connect" ? EMFILE : ETIMEDOUT;
  };
  for (const NodeIndex node : active.nodes) {
    addHookUntilUndone(active, active.cluster.faultHooks(node).streams().hooks,
                       std::make_shared<StreamFaultHook>(fail));
  }
}

FaultImpact streamFailImpact(const Fault& fault) {
  FaultImpact impact = networkImpact(fault);
  impact.kind = FaultImpact::Kind::kError;
  impact.rdma = false;
  return impact;
}

}  // namespace

FaultAction streamFailAction() {
  return {
      .spec = {.name = "stream_fail",
               .help =
                   "A socket call fails, and its stream is lost. Only the simulator supports it.",
               .kind = ActionKind::kOperations,
               .keys = {{.name = "call",
                         .type = ValueType::kWord,
                         .help = "The call that fails. The control port's `listen` never does.",
                         .words = {"listen", "connect", "read", "write"},
                         .required = true},
                        onlyStreamsKey()},
               .traits = {.sim_only = true}},
      .impact = streamFailImpact,
      .activate = failStreamCalls};
}

}  // namespace moonquake::harness
