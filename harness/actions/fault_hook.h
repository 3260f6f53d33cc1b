// Base classes and helpers for the actions that hit individual operations. Each such action
// overrides one method of one of the two base classes.
#pragma once

#include "harness/actions/action.h"
#include "harness/actions/verbs_queries.h"

#include <memory>
#include <vector>

namespace moonquake::harness {

struct TransportFaultHook : TransportFaults {
  TransportFaultHook(ActiveFault& active_fault, NodeIndex node_index)
      : active(active_fault), node(node_index) {}

  bool tryHit(const Request& request) const {
    return active.matches(node, request) && active.tryHit();
  }
  const ParsedValues& values() const { return active.fault.values; }

  ActiveFault& active;
  NodeIndex node;
};

struct VerbsFaultHook : VerbsHook {
  explicit VerbsFaultHook(ActiveFault& active_fault)
      : active(active_fault), query_mask(queryMaskOf(active.fault)) {}

  rpc::QueryMask queries() const override { return query_mask; }
  bool tryHit(const VerbsSite& site) const { return active.matches(site) && active.tryHit(); }
  const ParsedValues& values() const { return active.fault.values; }

  ActiveFault& active;
  rpc::QueryMask query_mask;
};

template <typename Hooks, typename Hook>
void addHookUntilUndone(ActiveFault& active, Hooks& hooks, std::shared_ptr<Hook> hook) {
  hooks.push_back(hook);
  active.onUndo([&hooks, hook] { std::erase(hooks, hook); });
}

template <typename Hook>
void installTransportHook(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    addHookUntilUndone(active,
                       active.cluster.faultHooks(node).transport(active.fault.transport)->hooks,
                       std::make_shared<Hook>(active, node));
  }
}

template <typename Hook>
void installVerbsHook(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    addHookUntilUndone(active, active.cluster.faultHooks(node).verbs()->hooks,
                       std::make_shared<Hook>(active));
  }
}

inline FaultImpact transportErrorImpact(const Fault& fault) {
  return {.kind = FaultImpact::Kind::kError,
          .rdma = fault.transport == RDMA,
          .tcp = fault.transport == TCP,
          .transport = fault.transport};
}

inline FaultImpact rdmaErrorImpact(const Fault& /*fault*/) {
  return {FaultImpact::Kind::kError, true};
}

}  // namespace moonquake::harness
