#include "harness/netns/namespace_network.h"

#include <fmt/core.h>
#include <linux/if.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <system_error>
#include <utility>

#include "faultproxy/network/fault_math.h"
#include "harness/netns/namespace_topology.h"
#include "harness/netns/traffic_shaper.h"

namespace moonquake::netns {
namespace {

struct InstalledFault {
  RouterFault fault;
  std::set<TrafficClass> classes;
  std::uint64_t count_at_install = 0;
};

std::set<TrafficClass> classesOf(const RouterFault& fault, std::size_t size) {
  const auto or_all = [size](std::vector<NodeId> listed) {
    if (std::ranges::any_of(listed, [size](NodeId node) { return node >= size; })) {
      throw std::out_of_range("a fault names a node that the network lacks");
    }
    if (!listed.empty()) return listed;
    listed.resize(size);
    std::iota(listed.begin(), listed.end(), 0);
    return listed;
  };
  const std::vector<NodeId> peers = or_all(fault.peers);
  std::set<TrafficClass> classes;
  for (const NodeId node : or_all(fault.nodes)) {
    for (const NodeId peer : peers) {
      for (const Purpose purpose : {Purpose::kControl, Purpose::kData}) {
        if (node == peer || fault.purpose.value_or(purpose) != purpose) continue;
        classes.insert({.to = peer, .from = node, .purpose = purpose});
        if (!fault.one_way) classes.insert({.to = node, .from = peer, .purpose = purpose});
      }
    }
  }
  return classes;
}

void addImpairment(LinkImpairment& impairment, const RouterFault& fault) {
  switch (fault.effect) {
    case RouterFault::kPartition:
      impairment.partitioned = true;
      break;
    case RouterFault::kDelay:
      impairment.delay += fault.delay;
      impairment.jitter += fault.jitter;
      break;
    case RouterFault::kLoss:
      impairment.pass_probability *= 1 - fault.chance;
      break;
    case RouterFault::kThrottle:
      impairment.bytes_per_second = std::min(impairment.bytes_per_second, fault.bytes_per_second);
      break;
  }
}

void enterNamespace(const FileDescriptor& ns_fd, int kind, std::string_view what) {
  if (setns(ns_fd.fd(), kind) == 0) return;
  throw UnavailableError(
      fmt::format("cannot enter {}: {}", what, std::generic_category().message(errno)));
}

}  // namespace

struct NamespaceNetwork::Impl {
  Impl(std::size_t nodes, std::uint16_t control_port)
      : topology(makeTopology(nodes)), shaper(topology.router.get(), control_port) {}

  void reconfigure(const TrafficClass& traffic_class) {
    LinkImpairment impairment;
    for (const auto& [id, installed] : installed_faults) {
      if (installed.classes.contains(traffic_class)) addImpairment(impairment, installed.fault);
    }
    shaper.configure(traffic_class, impairment);
  }

  std::uint64_t countHits(const InstalledFault& installed) {
    const PacketCounters counters = shaper.count(installed.classes);
    const RouterFault::Effect effect = installed.fault.effect;
    const bool drops = effect == RouterFault::kPartition || effect == RouterFault::kLoss;
    return (drops ? counters.dropped : counters.passed) - installed.count_at_install;
  }

  NamespaceTopology topology;
  TrafficShaper shaper;
  std::map<FaultId, InstalledFault> installed_faults;
  std::vector<std::uint64_t> final_hits;  ///< The hits of each removed fault, indexed by FaultId.
};

NamespaceNetwork::NamespaceNetwork(std::size_t nodes, std::uint16_t control_port) {
  if (nodes > kMaxNodes) {
    throw UnavailableError(
        fmt::format("namespaces serve at most {} nodes, not {}", kMaxNodes, nodes));
  }
  impl_ = std::make_unique<Impl>(nodes, control_port);
}

NamespaceNetwork::~NamespaceNetwork() = default;

std::string NamespaceNetwork::address(NodeId node) {
  const std::uint32_t bits = nodeAddress(node);
  return fmt::format("{}.{}.{}.{}", bits >> 24, bits >> 16 & 255, bits >> 8 & 255, bits & 255);
}

void NamespaceNetwork::enterUserNamespace() {
  FileDescriptor& user_namespace = impl_->topology.user_namespace;
  if (user_namespace)
    enterNamespace(user_namespace, CLONE_NEWUSER,
                   "a user namespace, which takes a process with one thread");
  user_namespace = FileDescriptor();
}

void NamespaceNetwork::enter(NodeId node) {
  enterUserNamespace();
  enterNamespace(impl_->topology.nodes.at(node), CLONE_NEWNET, "a node's network namespace");
}

NamespaceNetwork::FaultId NamespaceNetwork::add(const RouterFault& fault) {
  validateFault(fault);
  InstalledFault installed{fault, classesOf(fault, impl_->topology.nodes.size())};
  installed.count_at_install = impl_->countHits(installed);
  const FaultId id = impl_->final_hits.size();
  impl_->final_hits.push_back(0);
  const std::set<TrafficClass>& classes =
      (impl_->installed_faults[id] = std::move(installed)).classes;
  auto next = classes.begin();
  try {
    for (; next != classes.end(); ++next) impl_->reconfigure(*next);
  } catch (const UnavailableError&) {
    const auto removed = impl_->installed_faults.extract(id);
    std::for_each(classes.begin(), next,
                  [&](const TrafficClass& traffic_class) { impl_->reconfigure(traffic_class); });
    throw;
  }
  return id;
}

void NamespaceNetwork::remove(FaultId id) {
  const auto removed = impl_->installed_faults.extract(id);
  if (!removed) return;
  for (const TrafficClass& traffic_class : removed.mapped().classes)
    impl_->reconfigure(traffic_class);
  impl_->final_hits[id] = impl_->countHits(removed.mapped());
}

std::uint64_t NamespaceNetwork::hits(FaultId id) {
  const auto found = impl_->installed_faults.find(id);
  return found == impl_->installed_faults.end() ? impl_->final_hits.at(id)
                                                : impl_->countHits(found->second);
}

std::string whyUnavailable(std::optional<RouterFault::Effect> effect) {
  try {
    NamespaceNetwork network(2, 1);
    if (effect) {
      network.add({.effect = *effect,
                   .delay = std::chrono::milliseconds(1),
                   .chance = 0.5,
                   .bytes_per_second = 1'000'000});
    }
    return "";
  } catch (const UnavailableError& error) {
    return error.what();
  }
}

}  // namespace moonquake::netns
