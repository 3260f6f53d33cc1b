#include "harness/sim/wire.h"

#include <fmt/core.h>

#include <utility>

#include "harness/sim/room.h"

namespace moonquake::sim {

Wire::Link::Link(Room& room, Nic& from, Nic& to)
    : receiver(to),
      lane(room, from.port, to.port, Traffic::kRdma,
           room.random(fmt::format("sim/wire/{}>{}", from.port.name, to.port.name)),
           [this](bool lost) { deliver(lost); }) {}

void Wire::Link::deliver(bool lost) {
  const SoftPacket packet = packets.pop();
  receiver.host.room().trace().add(receiver.port.name, lost ? "rdma.lose" : "rdma.receive",
                                   {static_cast<std::uint64_t>(packet.kind), packet.destination_qp,
                                    packet.psn, packet.payload.size()});
  if (!lost) receiver.host.device()->receive(packet);
}

void Wire::attach(Host& host, int nic, const SoftGid& gid) {
  nics_.emplace(gid, Nic{host, {{host.id(), nic}, fmt::format("{}/nic{}", host.name(), nic)}});
}

TimePoint Wire::send(SoftPacket packet) {
  Nic& sender = nics_.at(packet.source);
  auto link = sender.links.find(packet.destination);
  if (link == sender.links.end()) {
    const auto receiver = nics_.find(packet.destination);
    if (receiver == nics_.end()) return room_.now();
    link = sender.links.try_emplace(packet.destination, room_, sender, receiver->second).first;
  }
  const std::size_t bytes = packet.wireBytes();
  link->second.packets.push(std::move(packet));
  return link->second.lane.send(bytes);
}

}  // namespace moonquake::sim
