#include "harness/actions/fault_hook.h"

namespace moonquake::harness {
namespace {

struct SubmitDelayHook : TransportFaultHook {
  using TransportFaultHook::TransportFaultHook;

  Duration delaySubmit(const std::vector<Request>& requests) override {
    return tryHit(requests.front()) ? draw(active.random, values().duration("delay")) : Duration(0);
  }
};

// A task that is delayed inside one transport does not fail over, so the impact covers both RDMA
// and TCP.
FaultImpact submitDelayImpact(const Fault& fault) {
  return {FaultImpact::Kind::kDropOrDelay, true, true, false, fault.values.duration("delay").high};
}

}  // namespace

FaultAction submitDelayAction() {
  return {.spec = {.name = "submit_delay",
                   .help = "Submitted tasks wait before the transport gets them.",
                   .kind = ActionKind::kOperations,
                   .scope = {.peer = true, .transport = true},
                   .keys = {{.name = "delay",
                             .type = ValueType::kDuration,
                             .help = "How long the tasks wait.",
                             .required = true,
                             .positive = true}}},
          .impact = submitDelayImpact,
          .activate = installTransportHook<SubmitDelayHook>};
}

}  // namespace moonquake::harness
