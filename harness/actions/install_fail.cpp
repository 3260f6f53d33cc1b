#include "harness/actions/fault_hook.h"

namespace moonquake::harness {
namespace {

struct InstallFailHook : TransportFaultHook {
  using TransportFaultHook::TransportFaultHook;

  bool failInstall() override { return active.tryHit(); }
};

}  // namespace

FaultAction installFailAction() {
  return {.spec = {.name = "install_fail",
                   .help = "Installing the transport fails, at start-up and on each retry.",
                   .kind = ActionKind::kOperations,
                   .scope = {.transport = true}},
          .impact = transportErrorImpact,
          .activate = installTransportHook<InstallFailHook>};
}

}  // namespace moonquake::harness
