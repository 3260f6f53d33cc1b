#include "harness/sim/fault_rules.h"

#include <algorithm>
#include <utility>

namespace moonquake::sim {
namespace {

bool among(const std::vector<HostId>& sorted, HostId host) {
  return sorted.empty() || std::binary_search(sorted.begin(), sorted.end(), host);
}

bool joins(const Rule& rule, Path::End node, Path::End peer) {
  return rule.nic.value_or(node.nic) == node.nic && among(rule.nodes, node.host) &&
         among(rule.peers, peer.host);
}

bool drops(const Rule& rule, const Path& path) {
  return rule.effect == Effect::kPartition && path.traffic == Traffic::kRdma;
}

bool blocks(const Rule& rule) {
  return rule.effect == Effect::kPartition || rule.effect == Effect::kHold;
}

}  // namespace

bool selects(const Rule& rule, const Path& path) {
  if (path.from == path.to || rule.only.value_or(path.traffic) != path.traffic) return false;
  return joins(rule, path.from, path.to) || (!rule.one_way && joins(rule, path.to, path.from));
}

RuleId Rules::add(Rule rule) {
  const RuleId id = hits_.size();
  trace_.add("network", "rule.add", {id, static_cast<std::uint64_t>(rule.effect)});
  std::sort(rule.nodes.begin(), rule.nodes.end());
  std::sort(rule.peers.begin(), rule.peers.end());
  hits_.push_back(0);
  in_force_.emplace(id, std::move(rule));
  return id;
}

void Rules::remove(RuleId id) {
  if (in_force_.erase(id) == 0) return;
  trace_.add("network", "rule.remove", {id, hits_[id]});
  std::erase_if(busy_until_, [id](const auto& way) { return std::get<0>(way.first) == id; });
  for (const auto& [ticket, alarm] : std::exchange(waiting_, {})) alarm->arm(TimePoint{});
}

Rules::Fate Rules::judge(const Path& path, std::uint32_t count) {
  Fate fate{.judged_below = hits_.size()};
  for (auto& [id, rule] : in_force_) {
    if (!selects(rule, path)) continue;
    if (rule.effect == Effect::kLoss) {
      lose(id, rule, path, count, fate);
      continue;
    }
    ++hits_[id];
    if (drops(rule, path)) fate.lost = true;
    if (rule.effect == Effect::kDelay) {
      fate.delay += rule.random.between(rule.delay, rule.delay + rule.jitter);
    }
  }
  return fate;
}

void Rules::lose(RuleId id, Rule& rule, const Path& path, std::uint32_t count, Fate& fate) {
  const auto loses = [&] {
    const bool lost = hits_[id] < rule.most_lost && rule.random.chance(rule.chance);
    hits_[id] += lost ? 1 : 0;
    return lost;
  };
  Duration longest{0};
  for (std::uint32_t packet = 0; packet < count; ++packet) {
    if (path.traffic == Traffic::kRdma) {
      if (loses()) fate.gaps.push_back(packet);
      continue;
    }
    Duration late{0};
    while (late < kLongestResend && loses()) late += late + kFirstResend;
    longest = std::max(longest, late);
  }
  fate.delay += longest;
  std::ranges::sort(fate.gaps);
}

bool Rules::mustWait(const Path& path, Fate& fate) {
  if (fate.lost) return false;
  bool kept = false;
  bool dropped = false;
  for (const auto& [id, rule] : in_force_) {
    if (!blocks(rule) || !selects(rule, path)) continue;
    if (id >= fate.judged_below) ++hits_[id];
    (drops(rule, path) ? dropped : kept) = true;
  }
  fate.judged_below = hits_.size();
  // What is kept is not on the wire, so only a partition that outlasts the hold can lose it.
  fate.lost = dropped && !kept;
  return kept;
}

bool Rules::partitions(const Path& path) const {
  return std::ranges::any_of(in_force_, [&path](const auto& entry) {
    return entry.second.effect == Effect::kPartition && selects(entry.second, path);
  });
}

// A lane books one packet at a time, so lanes take turns, and none has a claim that outlasts the
// rule.
TimePoint Rules::throttle(const Path& path, std::size_t bytes, TimePoint now, Fate& fate) {
  if (fate.lost) return now;
  if (now < fate.through_at && in_force_.contains(fate.throttled_below - 1)) return fate.through_at;
  for (auto entry = in_force_.lower_bound(fate.throttled_below); entry != in_force_.end();
       ++entry) {
    const auto& [id, rule] = *entry;
    if (rule.effect != Effect::kThrottle || !selects(rule, path)) continue;
    const bool outward = joins(rule, path.from, path.to);
    const Path::End end = outward ? path.from : path.to;
    TimePoint& busy_until = busy_until_[{id, end.host, end.nic, outward}];
    busy_until =
        std::max(busy_until, now) + Duration(bytes * 8'000'000'000 / rule.bits_per_second + 1);
    fate.throttled_below = id + 1;
    return fate.through_at = busy_until;
  }
  return now;
}

std::uint64_t Rules::awaitRemoval(Alarm& alarm) {
  waiting_.emplace(++tickets_, &alarm);
  return tickets_;
}

}  // namespace moonquake::sim
