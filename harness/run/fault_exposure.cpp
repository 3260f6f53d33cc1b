#include "harness/run/fault_exposure.h"

#include <algorithm>

#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

/// The one transport that a fault is confined to, or UNSPEC.
TransportType confinedTo(const Harm& harm) {
  if (harm.transport != UNSPEC) return harm.transport;
  if (harm.control || harm.rdma == harm.tcp) return UNSPEC;
  return harm.rdma ? RDMA : TCP;
}

// A broken transport carries nothing, so traffic that would have tried it first counts too.
bool wantedTransport(const Lane& lane, const Spell& spell, const Paths& paths) {
  const ActionScope scope = spell.fault->action->scope;
  const NodePair pair{lane.source.index, lane.target.index};
  if (scope.nic && pair.from == pair.to) return false;
  const TransportType type = confinedTo(spell.harm);
  // A fault on the network counts the very packets that it meets.
  if (type == UNSPEC || scope.one_way) return true;
  if (type == paths.firstChoice(pair, lane.flow.hint)) return true;
  return std::ranges::count(paths.transports(pair), type) > 0 &&
         std::ranges::any_of(lane.last_used, [&](const auto& use) {
           return (use.first == type || use.first == UNSPEC) && use.second >= spell.begin;
         });
}

}  // namespace

bool isExposed(const Member& member, const Spell& spell, const Paths& paths) {
  const Action& action = actionOf(*spell.fault->action);
  const auto meets = [&](const Lane* lane) {
    const History& history = lane->context.history;
    const Duration joins = history.scenario().nodes[spell.node].start;
    if (joins > Duration(0) && spell.end <= history.origin() + joins) return false;
    if (!spell.touches(history.pairOf(lane->index))) return false;
    if (action.concerns != nullptr && !action.concerns(spell, *lane)) return false;
    const bool held_up = &lane->source == &member && lane->hasOverdueBatch(spell.begin);
    return (held_up || lane->hadTrafficSince(spell.begin)) && wantedTransport(*lane, spell, paths);
  };
  return std::ranges::any_of(member.outgoing, meets) || std::ranges::any_of(member.incoming, meets);
}

}  // namespace moonquake::harness
