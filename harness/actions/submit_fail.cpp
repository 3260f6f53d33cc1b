#include "harness/actions/fault_hook.h"

namespace moonquake::harness {
namespace {

struct SubmitFailHook : TransportFaultHook {
  using TransportFaultHook::TransportFaultHook;

  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests) override {
    if (requests.empty() || !tryHit(requests.front())) return std::nullopt;
    if (!values().flag("partial") || requests.size() == 1) return 0;
    return active.random.between(1, requests.size() - 1);
  }
};

}  // namespace

FaultAction submitFailAction() {
  return {
      .spec =
          {.name = "submit_fail",
           .help = "The transport refuses a submission.",
           .kind = ActionKind::kOperations,
           .scope = {.peer = true, .transport = true},
           .keys = {{.name = "partial",
                     .type = ValueType::kFlag,
                     .help =
                         "The transport accepts some of the tasks first, if there are several."}}},
      .impact = transportErrorImpact,
      .activate = installTransportHook<SubmitFailHook>};
}

}  // namespace moonquake::harness
