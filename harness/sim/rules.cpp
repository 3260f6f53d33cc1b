#include "harness/sim/rules.h"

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

bool selects(const Rule& rule, const Path& path) {
  if (path.from == path.to || rule.only.value_or(path.traffic) != path.traffic) return false;
  return joins(rule, path.from, path.to) || (!rule.one_way && joins(rule, path.to, path.from));
}

bool drops(const Rule& rule, const Path& path) {
  return rule.effect == Effect::kPartition && path.traffic == Traffic::kRdma;
}

}  // namespace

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
  for (const auto& [ticket, alarm] : std::exchange(waiting_, {})) alarm->arm(TimePoint{});
}

Rules::Fate Rules::judge(const Path& path) {
  Fate fate{.judged_below = hits_.size()};
  for (auto& [id, rule] : in_force_) {
    if (!selects(rule, path)) continue;
    ++hits_[id];
    if (drops(rule, path)) fate.lost = true;
    if (rule.effect == Effect::kDelay) {
      fate.delay += rule.random.between(rule.delay, rule.delay + rule.jitter);
    }
  }
  return fate;
}

bool Rules::mustWait(const Path& path, Fate& fate) {
  if (fate.lost) return false;
  bool kept = false;
  bool dropped = false;
  for (const auto& [id, rule] : in_force_) {
    if (rule.effect == Effect::kDelay || !selects(rule, path)) continue;
    if (id >= fate.judged_below) ++hits_[id];
    (drops(rule, path) ? dropped : kept) = true;
  }
  fate.judged_below = hits_.size();
  // What is kept is not on the wire, so only a partition that outlasts the hold can lose it.
  fate.lost = dropped && !kept;
  return kept;
}

std::uint64_t Rules::awaitRemoval(Alarm& alarm) {
  waiting_.emplace(++tickets_, &alarm);
  return tickets_;
}

}  // namespace moonquake::sim
