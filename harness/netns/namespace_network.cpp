#include "harness/netns/namespace_network.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "harness/lockstep/lockstep.h"
#include "harness/netns/namespace_backend.h"
#include "harness/netns/namespace_topology.h"

namespace moonquake::netns {
namespace {

struct InstalledRule {
  FaultRule rule;
  std::set<TrafficClass> classes;
  std::uint64_t count_at_install = 0;
};

NetworkPath pathOf(const TrafficClass& traffic_class) {
  return {{traffic_class.from}, {traffic_class.to}, trafficOf(traffic_class.purpose)};
}

std::set<TrafficClass> classesOf(const FaultRule& rule, std::size_t nodes) {
  for (const std::set<NetworkEnd>* ends : {&rule.nodes, &rule.peers}) {
    if (!ends->empty() && ends->rbegin()->host >= nodes) {
      throw std::out_of_range("a fault names a node that the network lacks");
    }
  }
  std::set<TrafficClass> classes;
  for (NodeId to = 0; to < nodes; ++to) {
    for (NodeId from = 0; from < nodes; ++from) {
      for (const Purpose purpose : {Purpose::kControl, Purpose::kData}) {
        const TrafficClass traffic_class{to, from, purpose};
        if (matches(rule, pathOf(traffic_class))) classes.insert(traffic_class);
      }
    }
  }
  return classes;
}

void addImpairment(LinkImpairment& impairment, const FaultRule& rule) {
  if (rule.effect == RuleEffect::kPartition) impairment.partitioned = true;
  if (rule.effect == RuleEffect::kDelay) impairment.delay += rule.delay;
  if (rule.effect == RuleEffect::kLoss) impairment.pass_probability *= 1 - rule.chance;
  if (rule.effect != RuleEffect::kThrottle) return;
  const bool both =
      rule.only.contains(TrafficKind::kTcp) && rule.only.contains(TrafficKind::kControl);
  (both ? impairment.pair_seconds_per_byte : impairment.seconds_per_byte) +=
      8.0 / rule.bits_per_second;
}

}  // namespace

struct NamespaceNetwork::Impl {
  Impl(std::size_t node_count, std::uint16_t control_port, std::size_t spared)
      : nodes(node_count),
        backend(lockstep::active() ? makeLockstepBackend(nodes + spared, control_port)
                                   : makeKernelBackend(nodes + spared, control_port)) {}

  void reconfigure(const TrafficClass& traffic_class) {
    LinkImpairment impairment;
    for (const auto& [id, installed] : installed_rules) {
      if (installed.classes.contains(traffic_class)) addImpairment(impairment, installed.rule);
    }
    backend->configure(traffic_class, impairment);
  }

  std::uint64_t countHits(const InstalledRule& installed) {
    const PacketCounters counters = backend->count(installed.classes);
    const RuleEffect effect = installed.rule.effect;
    const bool drops = effect == RuleEffect::kPartition || effect == RuleEffect::kLoss;
    return (drops ? counters.dropped : counters.passed) - installed.count_at_install;
  }

  std::size_t nodes;  ///< This leaves out the spared ones.
  std::unique_ptr<NamespaceBackend> backend;
  std::map<RuleId, InstalledRule> installed_rules;
  std::vector<std::uint64_t> final_hits;  ///< The hits of each removed rule, indexed by RuleId.
};

NamespaceNetwork::NamespaceNetwork(std::size_t nodes, std::uint16_t control_port,
                                   std::size_t spared) {
  if (nodes > kMaxNodes) {
    throw UnavailableError(
        fmt::format("namespaces serve at most {} nodes, not {}", kMaxNodes, nodes));
  }
  impl_ = std::make_unique<Impl>(nodes, control_port, spared);
}

NamespaceNetwork::~NamespaceNetwork() = default;

std::string NamespaceNetwork::address(NodeId node) {
  const std::uint32_t bits = nodeAddress(node);
  return fmt::format("{}.{}.{}.{}", bits >> 24, bits >> 16 & 255, bits >> 8 & 255, bits & 255);
}

void NamespaceNetwork::enterUserNamespace() { impl_->backend->enterUserNamespace(); }

void NamespaceNetwork::enter(NodeId node) { impl_->backend->enter(node); }

bool NamespaceNetwork::canExpress(const FaultRule& rule) const {
  if (rule.effect == RuleEffect::kHold || rule.effect == RuleEffect::kReorder) return false;
  if (hasHitLimit(rule)) return false;
  if (rule.effect == RuleEffect::kDelay) return rule.jitter == Duration(0);
  if (rule.effect != RuleEffect::kThrottle) return true;
  std::map<Bottleneck, std::pair<NodeId, NodeId>> users;
  for (const TrafficClass& each : classesOf(rule, impl_->nodes)) {
    const std::pair pair(each.from, each.to);
    if (users.emplace(bottleneckOf(rule, pathOf(each)), pair).first->second != pair) return false;
  }
  return true;
}

RuleId NamespaceNetwork::add(const FaultRule& rule) {
  validateRule(rule);
  if (!canExpress(rule)) throw std::invalid_argument("the router cannot apply this fault");
  InstalledRule installed{rule, classesOf(rule, impl_->nodes)};
  installed.count_at_install = impl_->countHits(installed);
  const RuleId id = impl_->final_hits.size();
  impl_->final_hits.push_back(0);
  const std::set<TrafficClass>& classes =
      (impl_->installed_rules[id] = std::move(installed)).classes;
  auto next = classes.begin();
  try {
    for (; next != classes.end(); ++next) impl_->reconfigure(*next);
  } catch (const UnavailableError&) {
    const auto removed = impl_->installed_rules.extract(id);
    std::for_each(classes.begin(), next,
                  [&](const TrafficClass& traffic_class) { impl_->reconfigure(traffic_class); });
    throw;
  }
  return id;
}

void NamespaceNetwork::addBottleneck(NodeId to, std::uint32_t bytes_per_second, Duration queue) {
  impl_->backend->addBottleneck(to, bytes_per_second, queue);
}

void NamespaceNetwork::remove(RuleId id) {
  const auto removed = impl_->installed_rules.extract(id);
  if (!removed) return;
  for (const TrafficClass& traffic_class : removed.mapped().classes)
    impl_->reconfigure(traffic_class);
  impl_->final_hits[id] = impl_->countHits(removed.mapped());
}

std::uint64_t NamespaceNetwork::hits(RuleId id) {
  const auto found = impl_->installed_rules.find(id);
  return found == impl_->installed_rules.end() ? impl_->final_hits.at(id)
                                               : impl_->countHits(found->second);
}

std::string whyUnavailable(std::optional<RuleEffect> effect) {
  if (lockstep::active())
    return !effect || effect == RuleEffect::kPartition ? "" : kLockstepOnlyPartitions;
  try {
    NamespaceNetwork network(2, 1);
    if (effect) {
      network.add({.effect = *effect,
                   .delay = std::chrono::milliseconds(1),
                   .chance = 0.5,
                   .bits_per_second = 1'000'000});
    }
    return "";
  } catch (const UnavailableError& error) {
    return error.what();
  }
}

}  // namespace moonquake::netns
