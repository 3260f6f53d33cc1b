#include "harness/actions/fault_hook.h"

namespace moonquake::harness {
namespace {

struct FlipBit : VerbsHook {
  using VerbsHook::VerbsHook;

  std::optional<std::uint64_t> flipBit(const ibv_send_wr& /*work*/,
                                       const VerbsSite& site) override {
    if (!hits(site)) return std::nullopt;
    return strike.random.next();
  }
};

}  // namespace

Action bitFlipAction() {
  return {
      .spec =
          {.name = "bit_flip",
           .help =
               "One bit of an RDMA read or write arrives inverted, past the device's own checks.",
           .kind = ActionKind::kOperations,
           .scope = {.nic = true, .peer = true}},
      .harm = refusesRdma,
      .impose = hookVerbs<FlipBit>};
}

}  // namespace moonquake::harness
