#include "harness/actions/action.h"

#include <algorithm>
#include <utility>

namespace moonquake::harness {
namespace {

bool isFaultPeer(const Fault& fault, std::optional<NodeIndex> node) {
  return node && std::ranges::count(fault.peers, *node) > 0;
}

}  // namespace

bool ActiveFault::matches(const VerbsSite& site) const {
  if (fault.nic && *fault.nic != site.nic) return false;
  return fault.peers.empty() || (site.peer && isFaultPeer(fault, cluster.ownerOf(*site.peer)));
}

bool ActiveFault::matches(NodeIndex node, const Request& request) const {
  return fault.peers.empty() || isFaultPeer(fault, cluster.targetOf(node, request));
}

bool ActiveFault::tryHit() {
  if (hit_counter_.to_skip > 0) {
    --hit_counter_.to_skip;
    return false;
  }
  if (hit_counter_.hits >= hit_counter_.limit || !random.chance(fault.chance)) return false;
  countHits(1);
  return true;
}

void ActiveFault::countHits(std::uint64_t hits) {
  hit_counter_.hits += hits;
  has_hit_ |= hits > 0;
}

void ActiveFault::undo() {
  for (const Closure& step : std::exchange(undo_steps_, {})) step();
}

}  // namespace moonquake::harness
