#include "harness/netns/namespace_network.h"

#include <fmt/core.h>
#include <linux/if.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <system_error>
#include <utility>

#include "faultproxy/network/fault_rng.h"
#include "harness/netns/namespace_topology.h"
#include "harness/netns/traffic_shaper.h"

namespace moonquake::netns {
namespace {

struct Imposed {
  Fault fault;
  std::set<Lane> lanes;
  std::uint64_t counted_before = 0;
};

std::set<Lane> lanesOf(const Fault& fault, std::size_t size) {
  const auto or_all = [size](std::vector<Node> listed) {
    if (std::ranges::any_of(listed, [size](Node node) { return node >= size; })) {
      throw std::out_of_range("a fault names a node that the network lacks");
    }
    if (!listed.empty()) return listed;
    listed.resize(size);
    std::iota(listed.begin(), listed.end(), 0);
    return listed;
  };
  const std::vector<Node> peers = or_all(fault.peers);
  std::set<Lane> lanes;
  for (const Node node : or_all(fault.nodes)) {
    for (const Node peer : peers) {
      for (const Purpose purpose : {Purpose::kControl, Purpose::kData}) {
        if (node == peer || fault.purpose.value_or(purpose) != purpose) continue;
        lanes.insert({.to = peer, .from = node, .purpose = purpose});
        if (!fault.one_way) lanes.insert({.to = node, .from = peer, .purpose = purpose});
      }
    }
  }
  return lanes;
}

void worsen(Shape& shape, const Fault& fault) {
  switch (fault.effect) {
    case Fault::kPartition:
      shape.cut = true;
      break;
    case Fault::kDelay:
      shape.delay += fault.delay;
      shape.jitter += fault.jitter;
      break;
    case Fault::kLoss:
      shape.survival *= 1 - fault.chance;
      break;
    case Fault::kThrottle:
      shape.bytes_per_second = std::min(shape.bytes_per_second, fault.bytes_per_second);
      break;
  }
}

void join(const soft::OwnedFd& space, int kind, std::string_view what) {
  if (setns(space.get(), kind) == 0) return;
  throw Unavailable(
      fmt::format("cannot enter {}: {}", what, std::generic_category().message(errno)));
}

}  // namespace

struct Network::Parts {
  Parts(std::size_t nodes, std::uint16_t control_port)
      : topology(makeTopology(nodes)), shaper(topology.router.get(), control_port) {}

  void reshape(const Lane& lane) {
    Shape shape;
    for (const auto& [id, imposed] : in_force) {
      if (imposed.lanes.contains(lane)) worsen(shape, imposed.fault);
    }
    shaper.shape(lane, shape);
  }

  std::uint64_t count(const Imposed& imposed) {
    const Counters counters = shaper.count(imposed.lanes);
    const Fault::Effect effect = imposed.fault.effect;
    const bool drops = effect == Fault::kPartition || effect == Fault::kLoss;
    return (drops ? counters.dropped : counters.passed) - imposed.counted_before;
  }

  Topology topology;
  Shaper shaper;
  std::map<FaultId, Imposed> in_force;
  std::vector<std::uint64_t> final_hits;  ///< By id.
};

Network::Network(std::size_t nodes, std::uint16_t control_port) {
  if (nodes > kMaxNodes) {
    throw Unavailable(fmt::format("namespaces serve at most {} nodes, not {}", kMaxNodes, nodes));
  }
  parts_ = std::make_unique<Parts>(nodes, control_port);
}

Network::~Network() = default;

std::string Network::address(Node node) {
  const std::uint32_t bits = nodeAddress(node);
  return fmt::format("{}.{}.{}.{}", bits >> 24, bits >> 16 & 255, bits >> 8 & 255, bits & 255);
}

void Network::admit() {
  soft::OwnedFd& users = parts_->topology.users;
  if (users) join(users, CLONE_NEWUSER, "a user namespace, which takes a process with one thread");
  users = soft::OwnedFd();
}

void Network::enter(Node node) {
  admit();
  join(parts_->topology.nodes.at(node), CLONE_NEWNET, "a node's network namespace");
}

Network::FaultId Network::add(const Fault& fault) {
  checkAmounts(fault);
  Imposed imposed{fault, lanesOf(fault, parts_->topology.nodes.size())};
  imposed.counted_before = parts_->count(imposed);
  const FaultId id = parts_->final_hits.size();
  parts_->final_hits.push_back(0);
  const std::set<Lane>& lanes = (parts_->in_force[id] = std::move(imposed)).lanes;
  auto next = lanes.begin();
  try {
    for (; next != lanes.end(); ++next) parts_->reshape(*next);
  } catch (const Unavailable&) {
    const auto withdrawn = parts_->in_force.extract(id);
    std::for_each(lanes.begin(), next, [&](const Lane& lane) { parts_->reshape(lane); });
    throw;
  }
  return id;
}

void Network::remove(FaultId id) {
  const auto withdrawn = parts_->in_force.extract(id);
  if (!withdrawn) return;
  for (const Lane& lane : withdrawn.mapped().lanes) parts_->reshape(lane);
  parts_->final_hits[id] = parts_->count(withdrawn.mapped());
}

std::uint64_t Network::hits(FaultId id) {
  const auto found = parts_->in_force.find(id);
  return found == parts_->in_force.end() ? parts_->final_hits.at(id) : parts_->count(found->second);
}

std::string obstacle(std::optional<Fault::Effect> effect) {
  try {
    Network network(2, 1);
    if (effect) {
      network.add({.effect = *effect,
                   .delay = std::chrono::milliseconds(1),
                   .chance = 0.5,
                   .bytes_per_second = 1'000'000});
    }
    return "";
  } catch (const Unavailable& error) {
    return error.what();
  }
}

}  // namespace moonquake::netns
