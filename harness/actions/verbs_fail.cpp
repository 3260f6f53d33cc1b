#include "harness/actions/fault_hook.h"
#include "harness/actions/keywords.h"

#include <cerrno>

namespace moonquake::harness {
namespace {

constexpr auto kErrnos = std::to_array<Keyword<int>>({
    {"ENOMEM", ENOMEM},
    {"EINVAL", EINVAL},
    {"EIO", EIO},
    {"EAGAIN", EAGAIN},
    {"EBUSY", EBUSY},
    {"EFAULT", EFAULT},
    {"ENODEV", ENODEV},
    {"ENOSPC", ENOSPC},
    {"EPERM", EPERM},
    {"EACCES", EACCES},
    {"EMFILE", EMFILE},
    {"ETIMEDOUT", ETIMEDOUT},
    {"ENETUNREACH", ENETUNREACH},
    {"EOPNOTSUPP", EOPNOTSUPP},
});

struct VerbsFailHook : VerbsFaultHook {
  using VerbsFaultHook::VerbsFaultHook;

  int failCall(VerbsCall call, const VerbsSite& site) override {
    if (toString(call) != values().word("call") || !tryHit(site)) return 0;
    return keywordValue(kErrnos, values().word("errno"));
  }
};

std::vector<std::string_view> callNames() {
  std::vector<std::string_view> names;
  for (const VerbsCall call : verbsCalls()) names.push_back(toString(call));
  return names;
}

std::string checkPeer(const Fault& fault, const Scenario& /*scenario*/) {
  if (fault.peers.empty()) return "";
  const std::string& name = fault.values.word("call");
  using enum VerbsCall;
  for (const VerbsCall call : {kModifyQp, kQueryQp, kPostSend, kPostRecv, kDestroyQp}) {
    if (toString(call) == name) return "";
  }
  return name + " is not a call on a connected QP, so it has no peer; remove \"peer\"";
}

FaultImpact verbsFailImpact(const Fault& fault) {
  FaultImpact impact = rdmaErrorImpact(fault);
  // A target that cannot stop a QP must not confirm a fence, which blocks every transport.
  impact.control = fault.values.word("call") == toString(VerbsCall::kDestroyQp);
  return impact;
}

}  // namespace

FaultAction verbsFailAction() {
  return {.spec = {.name = "verbs_fail",
                   .help = "A verbs call returns an error and has no effect.",
                   .kind = ActionKind::kOperations,
                   .scope = {.nic = true, .peer = true},
                   .keys = {{.name = "call",
                             .type = ValueType::kWord,
                             .help = "The call that fails.",
                             .words = callNames(),
                             .required = true},
                            {.name = "errno",
                             .type = ValueType::kWord,
                             .default_value = "ENOMEM",
                             .help = "The error that the call returns.",
                             .words = keywordNames(kErrnos)}},
                   .check = checkPeer},
          .impact = verbsFailImpact,
          .activate = installVerbsHook<VerbsFailHook>};
}

}  // namespace moonquake::harness
