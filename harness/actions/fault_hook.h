// What the faults on operations share. Each overrides one method of one of these two bases.
#pragma once

#include "harness/actions/action.h"

#include <memory>
#include <vector>

namespace moonquake::harness {

struct TransportHook : TransportFaults {
  TransportHook(Strike& its_strike, NodeIndex its_node) : strike(its_strike), node(its_node) {}

  bool hits(const Request& request) const { return strike.covers(node, request) && strike.hit(); }
  const Values& values() const { return strike.fault.values; }

  Strike& strike;
  NodeIndex node;
};

struct VerbsHook : VerbsFaults {
  explicit VerbsHook(Strike& its_strike) : strike(its_strike) {}

  bool hits(const VerbsSite& site) const { return strike.covers(site) && strike.hit(); }
  const Values& values() const { return strike.fault.values; }

  Strike& strike;
};

template <typename Hooks, typename Hook>
void addUntilUndone(Strike& strike, Hooks& hooks, std::shared_ptr<Hook> hook) {
  hooks.push_back(hook);
  strike.onUndo([&hooks, hook] { std::erase(hooks, hook); });
}

template <typename Hook>
void hookTransport(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    addUntilUndone(strike, strike.cluster.seams(node).transport(strike.fault.transport)->hooks,
                   std::make_shared<Hook>(strike, node));
  }
}

template <typename Hook>
void hookVerbs(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    addUntilUndone(strike, strike.cluster.seams(node).verbs()->hooks,
                   std::make_shared<Hook>(strike));
  }
}

inline Harm refusesTransport(const Fault& fault) {
  return {.kind = Harm::Kind::kRefusal,
          .rdma = fault.transport == RDMA,
          .tcp = fault.transport == TCP,
          .transport = fault.transport};
}

inline Harm refusesRdma(const Fault& /*fault*/) { return {Harm::Kind::kRefusal, true}; }

}  // namespace moonquake::harness
