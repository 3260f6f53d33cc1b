#include <string>

#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

// Nothing, a part of a length, a frame that breaks off, or noise.
std::string drawFragment(Random& random) {
  const std::uint64_t kind = random.below(4);
  std::string bytes(kind < 2 ? kind * random.between(1, 3) : random.between(5, 64), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  if (kind == 2) bytes.replace(0, 4, {static_cast<char>(bytes.size()), 0, 0, 0});
  return bytes;
}

std::size_t visit(Strike& strike, NodeIndex node) {
  return strike.cluster.sendStrays(node, placeRule(strike, {}).only, drawFragment(strike.random));
}

}  // namespace

Action strayClientAction() {
  return {
      .spec = {.name = "stray_client",
               .help =
                   "A stranger connects to each of the node's ports, sends a fragment and leaves.",
               .kind = ActionKind::kSingleAct,
               .keys = {onlyStreamsKey()},
               .traits = {.brings_strangers = true}},
      .act = visit};
}

}  // namespace moonquake::harness
