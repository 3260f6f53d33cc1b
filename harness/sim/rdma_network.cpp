#include "harness/sim/rdma_network.h"

#include <fmt/core.h>

#include <utility>

#include "harness/sim/gids.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {

Wire::Link::Link(Room& room, Nic& from, Nic& to)
    : receiver(to),
      lane(room, from.port, to.port, Traffic::kRdma,
           room.random(fmt::format("sim/wire/{}>{}", from.port.name, to.port.name)),
           [this](const Rules::Fate& fate) { deliver(fate); }) {}

void Wire::Link::deliver(const Rules::Fate& fate) {
  SoftPacket train = packets.pop();
  std::uint32_t passed = 0;
  const auto cut = [&](std::uint32_t count, bool lost) {
    passed += count;
    if (count == train.count) return arrive(std::exchange(train, {.count = 0}), lost);
    SoftPacket rest = train.split(count);
    arrive(std::exchange(train, std::move(rest)), lost);
  };
  for (const std::uint32_t gap : fate.gaps) {
    if (gap > passed) cut(gap - passed, fate.lost);
    if (gap == passed) cut(1, true);
  }
  if (train.count > 0) arrive(train, fate.lost);
}

void Wire::Link::arrive(const SoftPacket& packet, bool lost) {
  receiver.host.room().trace().add(receiver.port.name, lost ? "rdma.lose" : "rdma.receive",
                                   {static_cast<std::uint64_t>(packet.kind), packet.destination_qp,
                                    packet.psn, packet.payload.size()});
  if (!lost) receiver.host.device()->receive(packet);
}

void Wire::attach(Host& host, int nic, const SoftGid& gid) {
  nics_.emplace(gid, Nic{host, {{host.id(), nic}, fmt::format("{}/nic{}", host.name(), nic)}});
}

TimePoint Wire::send(SoftPacket packet) {
  Nic& sender = nics_.at(firstGid(packet.source));
  const SoftGid destination = firstGid(packet.destination);
  auto link = sender.links.find(destination);
  if (link == sender.links.end()) {
    const auto receiver = nics_.find(destination);
    if (receiver == nics_.end()) return room_.now();
    link = sender.links.try_emplace(destination, room_, sender, receiver->second).first;
  }
  const std::size_t bytes = packet.wireBytes();
  const std::uint32_t count = packet.count;
  link->second.packets.push(std::move(packet));
  return link->second.lane.send(bytes, count);
}

}  // namespace moonquake::sim
