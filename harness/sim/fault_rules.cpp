#include "harness/sim/fault_rules.h"

#include <algorithm>
#include <utility>

namespace moonquake::sim {
namespace {

bool matchesHost(const std::vector<HostId>& sorted, HostId host) {
  return sorted.empty() || std::binary_search(sorted.begin(), sorted.end(), host);
}

bool matchesEnds(const FaultRule& rule, NetworkPath::End node, NetworkPath::End peer) {
  return rule.nic.value_or(node.nic) == node.nic && matchesHost(rule.nodes, node.host) &&
         matchesHost(rule.peers, peer.host);
}

bool drops(const FaultRule& rule, const NetworkPath& path) {
  return rule.effect == RuleEffect::kPartition && path.traffic == TrafficKind::kRdma;
}

bool blocks(const FaultRule& rule) {
  return rule.effect == RuleEffect::kPartition || rule.effect == RuleEffect::kHold;
}

}  // namespace

bool matches(const FaultRule& rule, const NetworkPath& path) {
  if (path.from == path.to || rule.only.value_or(path.traffic) != path.traffic) return false;
  return matchesEnds(rule, path.from, path.to) ||
         (!rule.one_way && matchesEnds(rule, path.to, path.from));
}

RuleId FaultRuleTable::add(FaultRule rule) {
  const RuleId id = hits_.size();
  trace_.add("network", "rule.add", {id, static_cast<std::uint64_t>(rule.effect)});
  std::sort(rule.nodes.begin(), rule.nodes.end());
  std::sort(rule.peers.begin(), rule.peers.end());
  hits_.push_back(0);
  active_rules_.emplace(id, std::move(rule));
  return id;
}

void FaultRuleTable::remove(RuleId id) {
  if (active_rules_.erase(id) == 0) return;
  trace_.add("network", "rule.remove", {id, hits_[id]});
  std::erase_if(busy_until_,
                [id](const auto& bottleneck) { return std::get<0>(bottleneck.first) == id; });
  for (const auto& [waiter_id, alarm] : std::exchange(waiters_, {})) alarm->arm(TimePoint{});
}

FaultRuleTable::PacketOutcome FaultRuleTable::evaluate(const NetworkPath& path,
                                                       std::uint32_t count) {
  PacketOutcome outcome{.first_uncounted_rule = hits_.size()};
  for (auto& [id, rule] : active_rules_) {
    if (!matches(rule, path)) continue;
    if (rule.effect == RuleEffect::kLoss) {
      applyLoss(id, rule, path, count, outcome);
      continue;
    }
    ++hits_[id];
    if (drops(rule, path)) outcome.lost = true;
    if (rule.effect == RuleEffect::kDelay) {
      outcome.delay += rule.random.between(rule.delay, rule.delay + rule.jitter);
    }
  }
  return outcome;
}

void FaultRuleTable::applyLoss(RuleId id, FaultRule& rule, const NetworkPath& path,
                               std::uint32_t count, PacketOutcome& outcome) {
  const auto draw_loss = [&] {
    const bool lost = hits_[id] < rule.max_lost && rule.random.chance(rule.chance);
    hits_[id] += lost ? 1 : 0;
    return lost;
  };
  Duration longest{0};
  for (std::uint32_t packet = 0; packet < count; ++packet) {
    if (path.traffic == TrafficKind::kRdma) {
      if (draw_loss()) outcome.lost_packets.push_back(packet);
      continue;
    }
    Duration retransmit_delay{0};
    while (retransmit_delay < kMaxRetransmitDelay && draw_loss())
      retransmit_delay += retransmit_delay + kInitialRto;
    longest = std::max(longest, retransmit_delay);
  }
  outcome.delay += longest;
  std::ranges::sort(outcome.lost_packets);
}

bool FaultRuleTable::mustHoldBack(const NetworkPath& path, PacketOutcome& outcome) {
  if (outcome.lost) return false;
  bool held = false;
  bool dropped = false;
  for (const auto& [id, rule] : active_rules_) {
    if (!blocks(rule) || !matches(rule, path)) continue;
    if (id >= outcome.first_uncounted_rule) ++hits_[id];
    (drops(rule, path) ? dropped : held) = true;
  }
  outcome.first_uncounted_rule = hits_.size();
  // A packet that is held back is not on the wire, so only a partition that outlasts the hold can
  // drop it.
  outcome.lost = dropped && !held;
  return held;
}

bool FaultRuleTable::isPartitioned(const NetworkPath& path) const {
  return std::ranges::any_of(active_rules_, [&path](const auto& entry) {
    return entry.second.effect == RuleEffect::kPartition && matches(entry.second, path);
  });
}

// A link reserves a throttle for one packet at a time. So links take turns, and no reservation
// outlasts the rule.
TimePoint FaultRuleTable::throttle(const NetworkPath& path, std::size_t bytes, TimePoint now,
                                   PacketOutcome& outcome) {
  if (outcome.lost) return now;
  if (now < outcome.throttle_release_time && active_rules_.contains(outcome.next_throttle_rule - 1))
    return outcome.throttle_release_time;
  for (auto entry = active_rules_.lower_bound(outcome.next_throttle_rule);
       entry != active_rules_.end(); ++entry) {
    const auto& [id, rule] = *entry;
    if (rule.effect != RuleEffect::kThrottle || !matches(rule, path)) continue;
    const bool outbound = matchesEnds(rule, path.from, path.to);
    const NetworkPath::End end = outbound ? path.from : path.to;
    TimePoint& busy_until = busy_until_[{id, end.host, end.nic, outbound}];
    busy_until =
        std::max(busy_until, now) + Duration(bytes * 8'000'000'000 / rule.bits_per_second + 1);
    outcome.next_throttle_rule = id + 1;
    return outcome.throttle_release_time = busy_until;
  }
  return now;
}

std::uint64_t FaultRuleTable::awaitRemoval(Alarm& alarm) {
  waiters_.emplace(++last_waiter_id_, &alarm);
  return last_waiter_id_;
}

}  // namespace moonquake::sim
