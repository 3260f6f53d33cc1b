// No resource remains after shutdown, and resource counts stay bounded under churn. Heap leaks are
// left to LeakSanitizer.
#include "engine/util/text/quantity.h"
#include "harness/checkers/checker.h"
#include "harness/checkers/violated_promise.h"
#include "harness/workload/flow_pair.h"
#include "harness/workload/hardware_times.h"
#include "harness/workload/node_settings.h"
#include "harness/workload/promise_time_bounds.h"
#include "harness/workload/verbs_teardown_faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

namespace moonquake::harness {
namespace {

constexpr Duration kReleaseTimeout = std::chrono::seconds(1);

struct ResourceKind {
  std::string_view name;
  std::size_t NodeResourceCounts::* count;
};

constexpr auto kResourceKinds = std::to_array<ResourceKind>({
    {"QPs", &NodeResourceCounts::qps},
    {"CQs", &NodeResourceCounts::cqs},
    {"MRs", &NodeResourceCounts::mrs},
    {"PDs", &NodeResourceCounts::pds},
    {"device contexts", &NodeResourceCounts::contexts},
    {"streams", &NodeResourceCounts::streams},
    {"listeners", &NodeResourceCounts::listeners},
    {"watches", &NodeResourceCounts::watches},
    {"timers", &NodeResourceCounts::timers},
    {"executors", &NodeResourceCounts::executors},
});

std::size_t regionsFor(const NodeSpec& node, std::size_t bytes) {
  return node.nics * (1 + bytes / node.device.max_mr_size.value_or(SIZE_MAX));
}

// Each bound is a few times what the node needs with every rail and stream to every peer up. That
// allows for connections that are being closed, and is soon exceeded by anything that grows with
// each restart.
std::vector<NodeResourceCounts> boundsOf(const RunHistory& history) {
  constexpr std::size_t kSafetyFactor = 4;
  constexpr std::size_t kSlack = 8;
  const Scenario& scenario = history.scenario();

  std::vector<NodeResourceCounts> bounds(scenario.nodes.size());
  std::vector<NodeSettings> settings;
  for (NodeIndex node = 0; node < bounds.size(); ++node) {
    settings.emplace_back(scenario, node);
    const std::size_t nics = scenario.nodes[node].nics;
    bounds[node] = {.contexts = nics, .pds = nics, .mrs = nics, .cqs = nics, .watches = 2 * nics};
  }

  std::vector<std::size_t> served_bytes(bounds.size());
  std::set<std::pair<NodeIndex, NodeIndex>> pairs;
  for (const FlowPairSpec& flow_pair : history.flowPairs()) {
    const NodePair pair = flow_pair.pair;
    const Flow& flow = scenario.flows[flow_pair.flow];
    const std::size_t batches = flow.inflight.high + 1;
    const SlotLayout layout(flow);
    bounds[pair.from].mrs += batches * regionsFor(scenario.nodes[pair.from], layout.batch_bytes);
    // A worker may also wait for the copies that use a buffer.
    if (settings[pair.from].shm) bounds[pair.from].executors += batches;
    served_bytes[pair.to] += layout.served_bytes;
    bounds[pair.from].timers += batches * flow.batch.high + kSlack;
    if (!pairs.emplace(pair.from, pair.to).second) continue;
    const std::size_t qps = scenario.nodes[pair.from].nics * scenario.nodes[pair.to].nics *
                            settings[pair.from].qps_per_rail;
    const std::size_t streams = settings[pair.from].tcp_connections + 1;
    for (const NodeIndex node : {pair.from, pair.to}) {
      bounds[node].qps += qps;
      if (scenario.nodes[node].on_gpu) {
        bounds[node].mrs += regionsFor(scenario.nodes[node], kBounceBufferBytes);
        ++bounds[node].executors;
      }
      if (settings[node].shm_ring) {
        bounds[node].watches += 2;
        bounds[node].timers += 2;
      }
      bounds[node].streams += streams;
      bounds[node].timers += qps + streams;
    }
  }

  for (NodeIndex node = 0; node < bounds.size(); ++node) {
    NodeResourceCounts& bound = bounds[node];
    bound.mrs += regionsFor(scenario.nodes[node], served_bytes[node]);
    // An extra caller has one small buffer, and a call or a task in flight. The few buffers that
    // they share fit in the safety factor.
    const std::size_t callers = scenario.nodes[node].extra_callers;
    bound.mrs += callers * scenario.nodes[node].nics;
    bound.timers += callers;
    bound.executors += callers;
    // A worker may be busy with each QP, each MR and each port, as with each bounce buffer.
    bound.executors += bound.qps + bound.mrs + scenario.nodes[node].nics;
    for (const ResourceKind& kind : kResourceKinds)
      bound.*kind.count = kSafetyFactor * bound.*kind.count + kSlack;
    // An engine in no flow still has timers: one for each NIC, and some for housekeeping.
    bound.timers = std::max(bound.timers, scenario.nodes[node].nics + 2 * kSlack);
  }
  return bounds;
}

std::vector<std::set<NodeIndex>> peersOf(const RunHistory& history) {
  std::vector<std::set<NodeIndex>> peers(history.scenario().nodes.size());
  for (const FlowPairSpec& flow_pair : history.flowPairs()) {
    if (flow_pair.pair.from == flow_pair.pair.to) continue;
    peers[flow_pair.pair.from].insert(flow_pair.pair.to);
    peers[flow_pair.pair.to].insert(flow_pair.pair.from);
  }
  return peers;
}

class LeakChecker : public Checker {
 public:
  explicit LeakChecker(const RunHistory& history) : Checker(history), bounds_(boundsOf(history)) {}

  void onNodeStarted(NodeIndex node) override {
    gone_since_[node] = TimePoint::max();
    started_[node] = history().now();
    in_slow_shutdown_.erase(node);
  }

  // Such a shutdown has its own time limit, and `onNodeExited` judges what it leaves behind.
  void onAsyncCall(std::uint64_t /*id*/, NodeIndex node, std::string_view call) override {
    if (call == "shutdown" && !history().scenario().nodes[node].capabilities.shuts_down_promptly)
      in_slow_shutdown_.insert(node);
  }

  void onResourceCounts(NodeIndex node, const NodeResourceCounts& resources) override {
    const bool cannot_release =
        VerbsTeardownFaults(history(), node, history().now() - kReleaseTimeout).mayKeepObjects();
    if (resources.qpsForPeers() > 0 && !cannot_release && !in_slow_shutdown_.contains(node) &&
        peersLongGone(node)) {
      violate(fmt::format("{} held {} QPs, though all its peers had been gone for over {}",
                          history().name(node), resources.qpsForPeers(),
                          text::formatDuration(kReleaseTimeout)));
    }
    if (!history().scenario().nodes[node].capabilities.has_resource_bounds) return;
    for (const auto& [name, count] : kResourceKinds) {
      if (cannot_release &&
          (count == &NodeResourceCounts::qps || count == &NodeResourceCounts::mrs))
        continue;
      if (isKeptByOpenDevice(node, resources, count)) continue;
      std::size_t bound = bounds_[node].*count;
      if (resources.*count > bound && count == &NodeResourceCounts::streams)
        bound += lingeringStrayStreams(node);
      if (resources.*count <= bound) continue;
      violate(fmt::format("{} held {} {}; its peers and flows account for {} at the very most",
                          history().name(node), resources.*count, name, bound));
    }
  }

  void onNodeExited(NodeIndex node, const NodeResourceCounts& left) override {
    gone_since_[node] = history().now();
    // A library's shutdown returns no error, so it cannot be repeated once the driver gives way.
    if (!history().scenario().nodes[node].capabilities.uses_env &&
        VerbsTeardownFaults(history(), node, started_[node]).mayFailShutdown()) {
      return;
    }
    std::string list;
    for (const auto& [name, count] : kResourceKinds) {
      if (left.*count > 0 && !isKeptByOpenDevice(node, left, count))
        list += fmt::format("{}{}: {}", list.empty() ? "" : ", ", name, left.*count);
    }
    if (list.empty()) return;
    violate(
        fmt::format("{}'s engine was destroyed, and left behind {}", history().name(node), list));
  }

  void onDeviceMisuse(NodeIndex node, std::string_view what) override {
    if (promiseViolatedByMisuse(history(), node, what) != Promise::kLeak) return;
    violate(fmt::format("{} left verbs objects behind: {}", history().name(node), what));
  }

  void onLeak(NodeIndex node, std::string_view what) override {
    violate(fmt::format("as {} exited, {}", history().name(node), what));
  }

 private:
  bool isKeptByOpenDevice(NodeIndex node, const NodeResourceCounts& left,
                          std::size_t NodeResourceCounts::* count) const {
    // A library's watches are the libibverbs shim's, which has one for each context and CQ.
    const bool watched_by_shim = count == &NodeResourceCounts::watches &&
                                 !history().scenario().nodes[node].capabilities.uses_env &&
                                 left.watches <= left.contexts + left.cqs;
    return (count == &NodeResourceCounts::contexts || count == &NodeResourceCounts::pds ||
            count == &NodeResourceCounts::cqs || watched_by_shim) &&
           VerbsTeardownFaults(history(), node, started_[node]).mayKeepDevicesOpen();
  }

  // Whether all of the node's peers exited long enough ago for it to have released their QPs.
  // Anything kept for a dead peer grows without bound once peers come back under new names.
  bool peersLongGone(NodeIndex node) const {
    if (peers_[node].empty()) return false;
    const TimePoint now = history().now();
    TimePoint since{};
    for (const NodeIndex peer : peers_[node]) {
      since = std::max(since, gone_since_[peer]);
      if (since > now - kReleaseTimeout - hardware_time_) return false;
    }
    // A fault may have kept the node from learning of the exits.
    return std::ranges::none_of(history().faultIntervals(), [&](const FaultInterval& interval) {
      return interval.impact.kind != FaultImpact::Kind::kApplication &&
             interval.overlaps(since - kRecoveryTime, now);
    });
  }

  // Returns the number of stray clients' streams whose close a fault may still be hiding from the
  // node, or has only just let through. No engine can distinguish those from peers that have yet to
  // start their handshake.
  std::size_t lingeringStrayStreams(NodeIndex node) const {
    constexpr std::size_t kPorts = 2;
    const TimePoint now = history().now();
    TimePoint since = TimePoint::max();
    for (const FaultInterval& interval : history().faultIntervals()) {
      const bool delays_close = interval.impact.kind == FaultImpact::Kind::kDropOrDelay ||
                                interval.impact.kind == FaultImpact::Kind::kFreeze;
      if (delays_close && interval.node == node &&
          (interval.impact.control || interval.impact.tcp) &&
          interval.overlaps(now - kReleaseTimeout, now)) {
        since = std::min(since, interval.begin);
      }
    }
    return kPorts *
           std::ranges::count_if(history().faultIntervals(), [&](const FaultInterval& interval) {
             return interval.node == node && interval.begin >= since &&
                    interval.fault->action->traits.opens_stray_streams;
           });
  }

  std::vector<NodeResourceCounts> bounds_;
  std::vector<std::set<NodeIndex>> peers_ = peersOf(history());
  Duration hardware_time_ = hardwareShutdownTime(history().scenario());
  std::set<NodeIndex> in_slow_shutdown_;
  std::vector<TimePoint> started_ = std::vector(peers_.size(), TimePoint());
  std::vector<TimePoint> gone_since_ = std::vector(peers_.size(), TimePoint::max());
};

}  // namespace

std::unique_ptr<Checker> makeLeakChecker(const RunHistory& history) {
  return std::make_unique<LeakChecker>(history);
}

}  // namespace moonquake::harness
