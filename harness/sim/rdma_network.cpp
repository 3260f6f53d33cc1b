#include "harness/sim/rdma_network.h"

#include <fmt/core.h>

#include <utility>

#include "faultproxy/network_faults/train_splitting.h"
#include "harness/sim/gids.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {

RdmaNetwork::Link::Link(Simulation& simulation, Nic& from, Nic& to)
    : receiver(to),
      timing(simulation, from.port, to.port, TrafficKind::kRdma,
             simulation.random(fmt::format("sim/wire/{}>{}", from.port.name, to.port.name)),
             [this](const PacketOutcome& outcome) { deliver(outcome); }) {}

TimePoint RdmaNetwork::Link::send(SoftPacket train) {
  const std::uint64_t burst_bytes =
      receiver.host.simulation().rules().stateOf(timing.path()).burst_bytes;
  for (;;) {
    SoftPacket burst = takeFront(train, burstOf(train, burst_bytes));
    const std::size_t bytes = burst.wireBytes();
    const std::uint32_t count = burst.count;
    packets.push(std::move(burst));
    const TimePoint sent_at = timing.send(bytes, count);
    if (train.count == 0) return sent_at;
  }
}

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
  return link->second.send(std::move(packet));
}

}  // namespace moonquake::sim
