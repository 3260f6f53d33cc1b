#include "harness/actions/fault_hook.h"

#include <cerrno>

namespace moonquake::harness {
namespace {

struct CreateQpFailHook : VerbsFaultHook {
  using VerbsFaultHook::VerbsFaultHook;

  int failCall(VerbsCall call, const VerbsSite& site) override {
    return call == VerbsCall::kCreateQp && tryHit(site) ? ENOMEM : 0;
  }
};

}  // namespace

FaultAction zeroQpAction() {
  return {
      .spec = {.name = "zero_qp",
               .help = "QP creation fails, so new endpoints are built and destroyed without a QP.",
               .kind = ActionKind::kOperations,
               .scope = {.nic = true}},
      .impact = rdmaErrorImpact,
      .activate = installVerbsHook<CreateQpFailHook>};
}

}  // namespace moonquake::harness
