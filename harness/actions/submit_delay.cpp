#include "harness/actions/fault_hook.h"

namespace moonquake::harness {
namespace {

struct DelaySubmit : TransportHook {
  using TransportHook::TransportHook;

  Duration delaySubmit(const std::vector<Request>& requests) override {
    return hits(requests.front()) ? draw(strike.random, values().duration("delay")) : Duration(0);
  }
};

// A task that waits in a transport cannot tell that another would do, so no path is of use to it.
Harm delaysTasks(const Fault& fault) {
  return {Harm::Kind::kSilence, true, true, false, fault.values.duration("delay").high};
}

}  // namespace

Action submitDelayAction() {
  return {.spec = {.name = "submit_delay",
                   .help = "Submitted tasks wait before the transport gets them.",
                   .kind = ActionKind::kOperations,
                   .scope = {.peer = true, .transport = true},
                   .keys = {{.name = "delay",
                             .type = ValueType::kDuration,
                             .help = "How long.",
                             .required = true,
                             .positive = true}}},
          .harm = delaysTasks,
          .impose = hookTransport<DelaySubmit>};
}

}  // namespace moonquake::harness
