// After shutdown nothing is left, and under churn the numbers stay bounded. The heap is left to
// LeakSanitizer.
#include "engine/util/text/quantity.h"
#include "harness/checkers/checker.h"
#include "harness/workload/driver_faults.h"
#include "harness/workload/flow_pair.h"
#include "harness/workload/node_settings.h"
#include "harness/workload/promise_time_bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

namespace moonquake::harness {
namespace {

constexpr Duration kTimeToLetGo = std::chrono::seconds(1);
constexpr std::size_t kStageBytes = 8 << 20;  ///< As docs/gpus.md states.

struct Kind {
  std::string_view name;
  std::size_t Holdings::* count;
};

constexpr auto kKinds = std::to_array<Kind>({
    {"QPs", &Holdings::qps},
    {"CQs", &Holdings::cqs},
    {"MRs", &Holdings::mrs},
    {"PDs", &Holdings::pds},
    {"device contexts", &Holdings::contexts},
    {"streams", &Holdings::streams},
    {"listeners", &Holdings::listeners},
    {"watches", &Holdings::watches},
    {"timers", &Holdings::timers},
    {"executors", &Holdings::executors},
});

std::size_t regionsFor(const NodeSpec& node, std::size_t bytes) {
  return node.nics * (1 + bytes / node.device.max_mr_size.value_or(SIZE_MAX));
}

// A few times what a node needs with every rail and stream to every peer up. That leaves room for
// connections that are on their way out, and is soon passed by whatever grows with each restart.
std::vector<Holdings> boundsOf(const History& history) {
  constexpr std::size_t kTimes = 4;
  constexpr std::size_t kSpare = 8;
  const Scenario& scenario = history.scenario();

  std::vector<Holdings> bounds(scenario.nodes.size());
  std::vector<std::size_t> connections;
  for (NodeIndex node = 0; node < bounds.size(); ++node) {
    connections.push_back(Tuning(scenario, node).tcp_connections);
    const std::size_t nics = scenario.nodes[node].nics;
    bounds[node] = {.contexts = nics, .pds = nics, .mrs = nics, .cqs = nics, .watches = 2 * nics};
  }

  std::vector<std::size_t> served_bytes(bounds.size());
  std::set<std::pair<NodeIndex, NodeIndex>> pairs;
  for (const LaneSpec& lane : history.lanes()) {
    const NodePair pair = lane.pair;
    const Flow& flow = scenario.flows[lane.flow];
    const std::size_t seats = flow.inflight.high + 1;
    const LaneLayout layout(flow);
    bounds[pair.from].mrs += seats * regionsFor(scenario.nodes[pair.from], layout.seat_bytes);
    served_bytes[pair.to] += layout.served_bytes;
    bounds[pair.from].timers += seats * flow.batch.high + kSpare;
    if (!pairs.emplace(pair.from, pair.to).second) continue;
    const std::size_t rails = scenario.nodes[pair.from].nics * scenario.nodes[pair.to].nics;
    const std::size_t streams = connections[pair.from] + 1;
    for (const NodeIndex node : {pair.from, pair.to}) {
      bounds[node].qps += rails;
      if (scenario.nodes[node].on_gpu)
        bounds[node].mrs += regionsFor(scenario.nodes[node], kStageBytes);
      bounds[node].streams += streams;
      bounds[node].timers += rails + streams;
    }
  }

  for (NodeIndex node = 0; node < bounds.size(); ++node) {
    Holdings& bound = bounds[node];
    bound.mrs += regionsFor(scenario.nodes[node], served_bytes[node]);
    for (const Kind& kind : kKinds) bound.*kind.count = kTimes * bound.*kind.count + kSpare;
    // An engine that is in no flow still has its own: one for each NIC, and some for chores.
    bound.timers = std::max(bound.timers, scenario.nodes[node].nics + 2 * kSpare);
  }
  return bounds;
}

std::vector<std::set<NodeIndex>> peersOf(const History& history) {
  std::vector<std::set<NodeIndex>> peers(history.scenario().nodes.size());
  for (const LaneSpec& lane : history.lanes()) {
    if (lane.pair.from == lane.pair.to) continue;
    peers[lane.pair.from].insert(lane.pair.to);
    peers[lane.pair.to].insert(lane.pair.from);
  }
  return peers;
}

class LeakChecker : public Checker {
 public:
  explicit LeakChecker(const History& history) : Checker(history), bounds_(boundsOf(history)) {}

  void started(NodeIndex node) override { gone_since_[node] = TimePoint::max(); }

  void counted(NodeIndex node, const Holdings& holdings) override {
    const bool kept = DriverFaults(history(), node, history().now() - kTimeToLetGo).keepObjects();
    if (holdings.qps > 0 && !kept && longAlone(node)) {
      violate(fmt::format("{} held {} QPs, though all its peers had been gone for over {}",
                          history().name(node), holdings.qps, text::formatDuration(kTimeToLetGo)));
    }
    // The bounds follow from how our engine is built.
    if (!history().scenario().nodes[node].library.empty()) return;
    for (const auto& [name, count] : kKinds) {
      if (kept && (count == &Holdings::qps || count == &Holdings::mrs)) continue;
      std::size_t bound = bounds_[node].*count;
      if (holdings.*count > bound && count == &Holdings::streams) bound += unheardStrangers(node);
      if (holdings.*count <= bound) continue;
      violate(fmt::format("{} held {} {}; its peers and flows account for {} at the very most",
                          history().name(node), holdings.*count, name, bound));
    }
  }

  void exited(NodeIndex node, const Holdings& left) override {
    gone_since_[node] = history().now();
    std::string list;
    for (const auto& [name, count] : kKinds) {
      if (left.*count > 0)
        list += fmt::format("{}{}: {}", list.empty() ? "" : ", ", name, left.*count);
    }
    if (list.empty()) return;
    violate(
        fmt::format("{}'s engine was destroyed, and left behind {}", history().name(node), list));
  }

  void leaked(NodeIndex node, std::string_view what) override {
    violate(fmt::format("as {} exited, {}", history().name(node), what));
  }

 private:
  // What is kept for a dead peer grows without bound, as soon as peers come under new names.
  bool longAlone(NodeIndex node) const {
    const TimePoint now = history().now();
    TimePoint since{};
    for (const NodeIndex peer : peers_[node]) {
      since = std::max(since, gone_since_[peer]);
      if (since > now - kTimeToLetGo) return false;
    }
    // Those could have kept the news from it.
    return std::ranges::none_of(history().spells(), [&](const Spell& spell) {
      return spell.harm.kind != Harm::Kind::kOwn && spell.overlaps(since - kRecoveryTime, now);
    });
  }

  // The streams of strangers whose leaving a fault may still keep from the node, or has only just
  // let through. No engine can tell those from peers that are about to greet it.
  std::size_t unheardStrangers(NodeIndex node) const {
    constexpr std::size_t kPorts = 2;
    const TimePoint now = history().now();
    TimePoint since = TimePoint::max();
    for (const Spell& spell : history().spells()) {
      const bool holds_up =
          spell.harm.kind == Harm::Kind::kSilence || spell.harm.kind == Harm::Kind::kFreeze;
      if (holds_up && spell.node == node && (spell.harm.control || spell.harm.tcp) &&
          spell.overlaps(now - kTimeToLetGo, now)) {
        since = std::min(since, spell.begin);
      }
    }
    return kPorts * std::ranges::count_if(history().spells(), [&](const Spell& spell) {
             return spell.node == node && spell.begin >= since &&
                    spell.fault->action->traits.brings_strangers;
           });
  }

  std::vector<Holdings> bounds_;
  std::vector<std::set<NodeIndex>> peers_ = peersOf(history());
  std::vector<TimePoint> gone_since_ = std::vector(peers_.size(), TimePoint::max());
};

}  // namespace

std::unique_ptr<Checker> checkLeak(const History& history) {
  return std::make_unique<LeakChecker>(history);
}

}  // namespace moonquake::harness
