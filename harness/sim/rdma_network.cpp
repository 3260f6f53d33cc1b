#include "harness/sim/rdma_network.h"

#include <fmt/core.h>

#include <utility>

#include "faultproxy/network_faults/split_at_losses.h"
#include "harness/sim/gids.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {

RdmaNetwork::Link::Link(Simulation& simulation, Nic& from, Nic& to)
    : receiver(to),
      timing(simulation, from.port, to.port, TrafficKind::kRdma,
             simulation.random(fmt::format("sim/wire/{}>{}", from.port.name, to.port.name)),
             [this](const PacketOutcome& outcome) { deliver(outcome); }) {}

void RdmaNetwork::Link::deliver(const PacketOutcome& outcome) {
  splitAtLosses(packets.pop(), outcome, 0,
                [this](const SoftPacket& part, bool lost) { deliverPart(part, lost); });
}

void RdmaNetwork::Link::deliverPart(const SoftPacket& packet, bool lost) {
  receiver.host.simulation().trace().add(
      receiver.port.name, lost ? "rdma.lose" : "rdma.receive",
      {static_cast<std::uint64_t>(packet.kind), packet.destination_qp, packet.psn,
       packet.payload.size()});
  if (!lost) receiver.host.device()->receive(packet);
}

void RdmaNetwork::attach(SimHost& host, int nic, const SoftGid& gid) {
  nics_.emplace(gid, Nic{host, {{host.id(), nic}, fmt::format("{}/nic{}", host.name(), nic)}});
}

TimePoint RdmaNetwork::send(SoftPacket packet) {
  Nic& sender = nics_.at(originalGid(packet.source));
  const SoftGid destination = originalGid(packet.destination);
  auto link = sender.links.find(destination);
  if (link == sender.links.end()) {
    const auto receiver = nics_.find(destination);
    if (receiver == nics_.end()) return simulation_.now();
    link = sender.links.try_emplace(destination, simulation_, sender, receiver->second).first;
  }
  const std::size_t bytes = packet.wireBytes();
  const std::uint32_t count = packet.count;
  link->second.packets.push(std::move(packet));
  return link->second.timing.send(bytes, count);
}

}  // namespace moonquake::sim
