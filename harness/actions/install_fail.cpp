#include "harness/actions/fault_hook.h"

namespace moonquake::harness {
namespace {

struct FailInstall : TransportHook {
  using TransportHook::TransportHook;

  bool failInstall() override { return strike.hit(); }
};

}  // namespace

Action installFailAction() {
  return {
      .spec = {.name = "install_fail",
               .help =
                   "Installing the transport fails, as the node starts and when it tries again.",
               .kind = ActionKind::kOperations,
               .scope = {.transport = true}},
      .harm = refusesTransport,
      .impose = hookTransport<FailInstall>};
}

}  // namespace moonquake::harness
