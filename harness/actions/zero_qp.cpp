#include "harness/actions/fault_hook.h"

#include <cerrno>

namespace moonquake::harness {
namespace {

struct DenyQps : VerbsHook {
  using VerbsHook::VerbsHook;

  int failCall(VerbsCall call, const VerbsSite& site) override {
    return call == VerbsCall::kCreateQp && hits(site) ? ENOMEM : 0;
  }
};

}  // namespace

Action zeroQpAction() {
  return {.spec = {.name = "zero_qp",
                   .help = "New endpoints get no QP, and live and die empty.",
                   .kind = ActionKind::kOperations,
                   .scope = {.nic = true}},
          .harm = refusesRdma,
          .impose = hookVerbs<DenyQps>};
}

}  // namespace moonquake::harness
