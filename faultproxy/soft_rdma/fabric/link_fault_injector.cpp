#include "faultproxy/soft_rdma/fabric/link_fault_injector.h"

#include <algorithm>
#include <stdexcept>

#include "engine/util/random.h"
#include "faultproxy/network/fault_math.h"
#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/fabric/packet_socket.h"

namespace moonquake::soft {
namespace {

/// A throttled train is delivered in bursts of about a millisecond, so that ACKs keep coming and a
/// slow link does not look like a dead one.
constexpr std::uint64_t kBurstsPerSecond = 1000;

bool matchesAny(const std::vector<SoftGid>& sorted, const SoftGid& gid) {
  return sorted.empty() || std::binary_search(sorted.begin(), sorted.end(), nicIdOf(gid));
}

}  // namespace

struct LinkFaultInjector::FaultState {
  explicit FaultState(LinkFault link_fault) : fault(std::move(link_fault)), rng(fault.seed) {
    for (std::vector<SoftGid>* gids : {&fault.nics, &fault.peers}) {
      std::transform(gids->begin(), gids->end(), gids->begin(), nicIdOf);
      std::sort(gids->begin(), gids->end());
    }
  }

  bool selects(const SoftPacket& packet) const {
    const auto matches = [&](const SoftGid& nic, const SoftGid& peer) {
      return matchesAny(fault.nics, nic) && matchesAny(fault.peers, peer);
    };
    if (packet.source == packet.destination) return false;
    return matches(packet.source, packet.destination) ||
           (!fault.one_way && matches(packet.destination, packet.source));
  }

  LinkFault fault;
  Random rng;
};

LinkFaultInjector::LinkFaultInjector(std::function<void(const SoftPacket&)> deliver)
    : deliver_(std::move(deliver)) {}

LinkFaultInjector::~LinkFaultInjector() = default;

LinkFaultInjector::FaultId LinkFaultInjector::add(const LinkFault& fault) {
  validateFault(fault);
  const FaultId id = hits_.size();
  hits_.push_back(0);
  active_.emplace(id, std::make_unique<FaultState>(fault));
  return id;
}

void LinkFaultInjector::remove(FaultId id) { active_.erase(id); }

void LinkFaultInjector::submit(SoftPacket packet, TimePoint now) {
  if (isPassThrough()) return deliver_(packet);

  bool partitioned = false;
  TimePoint due = now;
  for (const auto& [id, state] : active_) {
    const LinkFault& fault = state->fault;
    if (fault.effect == LinkFault::kLoss || !state->selects(packet)) continue;
    ++hits_[id];
    partitioned |= fault.effect == LinkFault::kPartition;
    if (fault.effect == LinkFault::kDelay)
      due += fault.delay + state->rng.between(Duration(0), fault.jitter);
  }
  if (partitioned) return;

  for (std::uint32_t good = packetsBeforeLoss(packet); good < packet.count;
       good = packetsBeforeLoss(packet)) {
    if (good > 0) {
      SoftPacket rest = packet.split(good);
      enqueue(std::exchange(packet, std::move(rest)), due);
    }
    if (packet.count == 1) return;
    packet = packet.split(1);
  }
  enqueue(std::move(packet), due);
}

std::uint32_t LinkFaultInjector::packetsBeforeLoss(const SoftPacket& packet) {
  for (std::uint32_t index = 0; index < packet.count; ++index) {
    for (const auto& [id, state] : active_) {
      const LinkFault& fault = state->fault;
      if (fault.effect != LinkFault::kLoss || hits_[id] >= fault.limit) continue;
      if (!state->selects(packet) || !state->rng.chance(fault.chance)) continue;
      ++hits_[id];
      return index;
    }
  }
  return packet.count;
}

void LinkFaultInjector::enqueue(SoftPacket packet, TimePoint due) {
  LinkQueue& link = links_[{nicIdOf(packet.source), nicIdOf(packet.destination)}];
  if (!link.queue.push({std::move(packet), due, hits_.size()})) ++overflows_;
}

TimePoint LinkFaultInjector::release(TimePoint now) {
  TimePoint next = kNever;
  for (auto& [ends, link] : links_) next = std::min(next, release(link, now));
  std::erase_if(links_, [](const auto& entry) { return entry.second.queue.empty(); });
  return next;
}

TimePoint LinkFaultInjector::release(LinkQueue& link, TimePoint now) {
  while (!link.queue.empty()) {
    QueuedTrain& queued = link.queue.front();
    if (queued.due > now) return queued.due;
    const CombinedEffect effect = effectOn(queued);
    // A held train is not on the wire, so only a partition that outlasts the hold can drop it.
    if (effect.hold) {
      link.free_at = kNever;
      return kNever;
    }
    link.free_at = std::min(link.free_at, now);

    SoftPacket& packet = queued.packet;
    if (const std::uint64_t rate = effect.bytes_per_second; rate > 0 && !effect.partition) {
      const std::uint64_t packet_bytes = packet.wireBytes() / packet.count;
      const auto burst =
          std::clamp<std::uint64_t>(rate / kBurstsPerSecond / packet_bytes, 1, packet.count);
      const TimePoint end =
          std::max(link.free_at, queued.due) + transmitTime(burst * packet_bytes, rate);
      if (end > now) return end;
      link.free_at = end;
      if (burst < packet.count) {
        SoftPacket rest = packet.split(burst);
        deliver_(std::exchange(packet, std::move(rest)));
        continue;
      }
    }
    if (!effect.partition) deliver_(packet);
    link.queue.pop();
  }
  return kNever;
}

LinkFaultInjector::CombinedEffect LinkFaultInjector::effectOn(QueuedTrain& queued) {
  CombinedEffect effect;
  for (const auto& [id, state] : active_) {
    const LinkFault& fault = state->fault;
    const bool on_arrival = fault.effect == LinkFault::kDelay || fault.effect == LinkFault::kLoss;
    if (on_arrival || !state->selects(queued.packet)) continue;
    if (id >= queued.first_uncounted) ++hits_[id];
    effect.hold |= fault.effect == LinkFault::kHold;
    effect.partition |= fault.effect == LinkFault::kPartition;
    std::uint64_t& rate = effect.bytes_per_second;
    if (fault.effect == LinkFault::kThrottle && (rate == 0 || fault.bytes_per_second < rate)) {
      rate = fault.bytes_per_second;
    }
  }
  queued.first_uncounted = hits_.size();
  return effect;
}

}  // namespace moonquake::soft
