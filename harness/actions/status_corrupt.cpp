#include "harness/actions/fault_hook.h"
#include "harness/actions/keywords.h"

namespace moonquake::harness {
namespace {

constexpr auto kStatuses = std::to_array<Word<TransferStatusEnum>>(
    {{"failed", FAILED}, {"timeout", TIMEOUT}, {"completed", COMPLETED}});

struct CorruptStatus : TransportHook {
  using TransportHook::TransportHook;

  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override {
    const TransferStatusEnum lie = valueOf(kStatuses, values().word("as"));
    return lie != actual && hits(request) ? lie : actual;
  }
};

}  // namespace

Action statusCorruptAction() {
  return {
      .spec =
          {.name = "status_corrupt",
           .help =
               "The transport reports another terminal status for an attempt than the true one.",
           .kind = ActionKind::kOperations,
           .scope = {.peer = true, .transport = true},
           .keys = {{.name = "as",
                     .type = ValueType::kWord,
                     .default_value = "failed",
                     .help = "The status that it reports.",
                     .words = textsOf(kStatuses)}}},
      .harm = refusesTransport,
      .impose = hookTransport<CorruptStatus>};
}

}  // namespace moonquake::harness
