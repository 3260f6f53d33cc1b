#include "faultproxy/soft_rdma/fabric/link_fault_injector.h"

#include <algorithm>
#include <stdexcept>

#include "faultproxy/network/fault_rng.h"
#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/fabric/packet_socket.h"

namespace moonquake::soft {
namespace {

/// A throttled train is delivered in pieces of about a millisecond, so that acknowledgements keep
/// coming and a slow link does not look like a dead one.
constexpr std::uint64_t kPiecesPerSecond = 1000;

bool among(const std::vector<SoftGid>& sorted, const SoftGid& gid) {
  return sorted.empty() || std::binary_search(sorted.begin(), sorted.end(), nicOf(gid));
}

}  // namespace

struct Arrivals::Rule {
  explicit Rule(LinkFault wanted) : fault(std::move(wanted)), dice(fault.seed) {
    for (std::vector<SoftGid>* gids : {&fault.nics, &fault.peers}) {
      std::transform(gids->begin(), gids->end(), gids->begin(), nicOf);
      std::sort(gids->begin(), gids->end());
    }
  }

  bool selects(const SoftPacket& packet) const {
    const auto joins = [&](const SoftGid& nic, const SoftGid& peer) {
      return among(fault.nics, nic) && among(fault.peers, peer);
    };
    if (packet.source == packet.destination) return false;
    return joins(packet.source, packet.destination) ||
           (!fault.one_way && joins(packet.destination, packet.source));
  }

  LinkFault fault;
  Dice dice;
};

Arrivals::Arrivals(std::function<void(const SoftPacket&)> deliver) : deliver_(std::move(deliver)) {}

Arrivals::~Arrivals() = default;

Arrivals::FaultId Arrivals::add(const LinkFault& fault) {
  checkAmounts(fault);
  const FaultId id = hits_.size();
  hits_.push_back(0);
  in_force_.emplace(id, std::make_unique<Rule>(fault));
  return id;
}

void Arrivals::remove(FaultId id) { in_force_.erase(id); }

void Arrivals::arrive(SoftPacket packet, TimePoint now) {
  if (passesAll()) return deliver_(packet);

  bool cut = false;
  TimePoint due = now;
  for (const auto& [id, rule] : in_force_) {
    const LinkFault& fault = rule->fault;
    if (fault.effect == LinkFault::kLoss || !rule->selects(packet)) continue;
    ++hits_[id];
    cut |= fault.effect == LinkFault::kPartition;
    if (fault.effect == LinkFault::kDelay) due += fault.delay + rule->dice.upTo(fault.jitter);
  }
  if (cut) return;

  for (std::uint32_t good = packetsBeforeLoss(packet); good < packet.count;
       good = packetsBeforeLoss(packet)) {
    if (good > 0) {
      SoftPacket rest = packet.split(good);
      keep(std::exchange(packet, std::move(rest)), due);
    }
    if (packet.count == 1) return;
    packet = packet.split(1);
  }
  keep(std::move(packet), due);
}

std::uint32_t Arrivals::packetsBeforeLoss(const SoftPacket& packet) {
  for (std::uint32_t index = 0; index < packet.count; ++index) {
    for (const auto& [id, rule] : in_force_) {
      const LinkFault& fault = rule->fault;
      if (fault.effect != LinkFault::kLoss || hits_[id] >= fault.limit) continue;
      if (!rule->selects(packet) || !rule->dice.hits(fault.chance)) continue;
      ++hits_[id];
      return index;
    }
  }
  return packet.count;
}

void Arrivals::keep(SoftPacket packet, TimePoint due) {
  Link& link = links_[{nicOf(packet.source), nicOf(packet.destination)}];
  if (!link.backlog.push({std::move(packet), due, hits_.size()})) ++overflows_;
}

TimePoint Arrivals::release(TimePoint now) {
  TimePoint next = kNever;
  for (auto& [ends, link] : links_) next = std::min(next, release(link, now));
  std::erase_if(links_, [](const auto& entry) { return entry.second.backlog.empty(); });
  return next;
}

TimePoint Arrivals::release(Link& link, TimePoint now) {
  while (!link.backlog.empty()) {
    Kept& kept = link.backlog.front();
    if (kept.due > now) return kept.due;
    const Obstacles obstacles = obstaclesTo(kept);
    // What is held is not on the wire, so only a partition that outlasts the hold can lose it.
    if (obstacles.hold) {
      link.free_at = kNever;
      return kNever;
    }
    link.free_at = std::min(link.free_at, now);

    SoftPacket& packet = kept.packet;
    if (const std::uint64_t rate = obstacles.bytes_per_second; rate > 0 && !obstacles.partition) {
      const std::uint64_t packet_bytes = packet.wireBytes() / packet.count;
      const auto piece =
          std::clamp<std::uint64_t>(rate / kPiecesPerSecond / packet_bytes, 1, packet.count);
      const TimePoint end = std::max(link.free_at, kept.due) + timeFor(piece * packet_bytes, rate);
      if (end > now) return end;
      link.free_at = end;
      if (piece < packet.count) {
        SoftPacket rest = packet.split(piece);
        deliver_(std::exchange(packet, std::move(rest)));
        continue;
      }
    }
    if (!obstacles.partition) deliver_(packet);
    link.backlog.pop();
  }
  return kNever;
}

Arrivals::Obstacles Arrivals::obstaclesTo(Kept& kept) {
  Obstacles obstacles;
  for (const auto& [id, rule] : in_force_) {
    const LinkFault& fault = rule->fault;
    const bool on_arrival = fault.effect == LinkFault::kDelay || fault.effect == LinkFault::kLoss;
    if (on_arrival || !rule->selects(kept.packet)) continue;
    if (id >= kept.judged_below) ++hits_[id];
    obstacles.hold |= fault.effect == LinkFault::kHold;
    obstacles.partition |= fault.effect == LinkFault::kPartition;
    std::uint64_t& rate = obstacles.bytes_per_second;
    if (fault.effect == LinkFault::kThrottle && (rate == 0 || fault.bytes_per_second < rate)) {
      rate = fault.bytes_per_second;
    }
  }
  kept.judged_below = hits_.size();
  return obstacles;
}

}  // namespace moonquake::soft
