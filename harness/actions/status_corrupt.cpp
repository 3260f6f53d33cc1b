#include "harness/actions/fault_hook.h"
#include "harness/actions/keywords.h"

namespace moonquake::harness {
namespace {

constexpr auto kStatuses = std::to_array<Keyword<TransferStatusEnum>>(
    {{"failed", FAILED}, {"timeout", TIMEOUT}, {"completed", COMPLETED}});

struct StatusCorruptHook : TransportFaultHook {
  using TransportFaultHook::TransportFaultHook;

  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override {
    const TransferStatusEnum reported = keywordValue(kStatuses, values().word("as"));
    return reported != actual && tryHit(request) ? reported : actual;
  }
};

}  // namespace

FaultAction statusCorruptAction() {
  return {.spec = {.name = "status_corrupt",
                   .help = "The transport reports a wrong terminal status for an attempt.",
                   .kind = ActionKind::kOperations,
                   .scope = {.peer = true, .transport = true},
                   .keys = {{.name = "as",
                             .type = ValueType::kWord,
                             .default_value = "failed",
                             .help = "The status to report.",
                             .words = keywordNames(kStatuses)}}},
          .impact = transportErrorImpact,
          .activate = installTransportHook<StatusCorruptHook>};
}

}  // namespace moonquake::harness
