#include "harness/actions/action.h"

#include <algorithm>
#include <utility>

namespace moonquake::harness {
namespace {

bool isPeer(const Fault& fault, std::optional<NodeIndex> node) {
  return node && std::ranges::count(fault.peers, *node) > 0;
}

}  // namespace

bool Strike::covers(const VerbsSite& site) const {
  if (fault.nic && *fault.nic != site.nic) return false;
  return fault.peers.empty() || (site.peer && isPeer(fault, cluster.ownerOf(*site.peer)));
}

bool Strike::covers(NodeIndex node, const Request& request) const {
  return fault.peers.empty() || isPeer(fault, cluster.targetOf(node, request));
}

bool Strike::hit() {
  if (tally_.to_skip > 0) {
    --tally_.to_skip;
    return false;
  }
  if (tally_.hits >= tally_.limit || !random.chance(fault.chance)) return false;
  countHits(1);
  return true;
}

void Strike::countHits(std::uint64_t hits) {
  tally_.hits += hits;
  has_hit_ |= hits > 0;
}

void Strike::undo() {
  for (const Closure& step : std::exchange(undos_, {})) step();
}

}  // namespace moonquake::harness
