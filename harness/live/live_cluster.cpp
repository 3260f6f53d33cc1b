#include "harness/live/live_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/util/host_name.h"
#include "engine/util/text/quantity.h"
#include "harness/live/library_scenario.h"
#include "harness/run/node_setup.h"

namespace moonquake::live {
namespace {

sim::Rule sorted(sim::Rule rule) {
  std::ranges::sort(rule.nodes);
  std::ranges::sort(rule.peers);
  return rule;
}

std::optional<netns::Fault::Effect> kernelEffect(const sim::Rule& rule) {
  switch (rule.effect) {
    case sim::Effect::kPartition:
      return netns::Fault::kPartition;
    case sim::Effect::kDelay:
      return netns::Fault::kDelay;
    case sim::Effect::kThrottle:
      return netns::Fault::kThrottle;
    case sim::Effect::kLoss:
      // The kernel knows no limit on what it loses.
      if (rule.most_lost > UINT64_MAX / 2) return netns::Fault::kLoss;
      break;
    case sim::Effect::kHold:
      break;
  }
  return std::nullopt;
}

/// Off loopback a scenario's own token is not enough, as whoever has the file knows it.
bool needsSecret(const harness::Scenario& scenario, const std::vector<Site>& sites) {
  const auto on_loopback = [](const Site& site) { return moonquake::isLoopback(site.address); };
  const auto allows_anyone = [](const harness::NodeSpec& node) {
    const auto given = node.engine.find("allow_unauthenticated");
    bool allowed = false;
    return given != node.engine.end() && text::parseBool(given->second, allowed).ok() && allowed;
  };
  return !std::ranges::all_of(sites, on_loopback) &&
         !std::ranges::all_of(scenario.nodes, allows_anyone);
}

/// Not from the seed, which the results show.
std::string drawSecret() {
  return fmt::format("{:016x}{:016x}", Env::system()->random(), Env::system()->random());
}

}  // namespace

LiveCluster::LiveCluster(const Parts& parts, const LiveOptions& options, Switchboard& board,
                         Pace& pace, netns::Network* namespaces)
    : Stage(parts),
      pace_(pace),
      namespaces_(namespaces),
      commons_{board, options, commonBoot(options, board)} {
  board.onBreakdown([&history = parts.history] { history.close(); });
  if (parts.history.scenario().store) {
    commons_.boot.sites.push_back({harness::kStoreHost, "127.0.0.1", store_.emplace().port()});
  }
  if (hasLibrary(parts.history.scenario())) goByAddresses();
  if (needsSecret(parts.history.scenario(), commons_.boot.sites)) commons_.secret = drawSecret();
  for (NodeIndex node = 0; node < parts.history.scenario().nodes.size(); ++node) {
    add(nodes_.emplace_back(parts, node, observer(node), commons_));
  }
}

Boot LiveCluster::commonBoot(const LiveOptions& options, Switchboard& board) const {
  const harness::Scenario& scenario = parts().history.scenario();
  Boot boot{.seed = parts().room.options().seed,
            .real_devices = options.devices,
            .fabric = fmt::format("{:016x}", Env::system()->random()),
            .logs = parts().options.on_log != nullptr};
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    HostFacts facts = board.host<&Host::facts>(node);
    if (namespaces_ != nullptr) facts = {netns::Network::address(node), harness::kControlPort};
    boot.sites.push_back(
        {scenario.nodes[node].name, facts.address, facts.control_port, scenario.nodes[node].nics});
  }
  for (const harness::Fault& fault : scenario.faults) {
    if (fault.when) boot.held_events.push_back(*fault.when);
  }
  return boot;
}

// Faults tell nodes apart by their hosts, so on loopback each gets an address of its own. That is
// made from its port, which no other node on this machine has.
void LiveCluster::goByAddresses() {
  const harness::Scenario& scenario = parts().history.scenario();
  const bool in_namespaces = namespaces_ != nullptr;
  const bool kernel_cuts = in_namespaces && kernelCan(netns::Fault::kPartition);
  commons_.boot.library = {.notifies = std::ranges::any_of(scenario.flows, &harness::Flow::notify),
                           .in_namespace = in_namespaces,
                           .relayed = needsRelay(scenario, kernel_cuts)};
  for (Site& site : commons_.boot.sites) {
    const int port = site.control_port;
    if (!in_namespaces) site.address = fmt::format("127.1.{}.{}", port >> 8, port & 255);
    site.name = site.address;
    commons_.segment_names.push_back(fmt::format("{}:{}", site.address, port));
  }
}

bool LiveCluster::step(TimePoint limit) {
  sim::Scheduler& scheduler = parts().room.scheduler();
  Switchboard& board = commons_.board;
  for (;;) {
    for (LiveNode& node : nodes_) node.look();
    if (parts().history.closed()) return false;
    const TimePoint now = scheduler.now();
    if (scheduler.next() == now) return scheduler.step();

    // The instant is over, so the faults that its events set off have struck.
    board.releaseHolds();
    if (now >= limit) return false;
    if (now >= next_roll_call_) callRoll(now);

    const TimePoint goal = std::min({scheduler.next().value_or(limit), limit, next_roll_call_});
    const bool clock_waits = goal == now && scheduler.next() != now;
    const bool heard = board.listen(clock_waits ? Patience::kStep : pace_.until(goal));
    const TimePoint reached = std::max(now, std::min(goal, pace_.allowed()));
    pace_.reach(reached);
    if (heard) scheduler.at(reached, sim::Priority::kMachine, [&board] { board.dispatch(); });
    if (scheduler.step(reached)) return true;
  }
}

void LiveCluster::callRoll(TimePoint now) {
  if (!std::ranges::all_of(nodes_, &LiveNode::answeredRoll)) return;
  for (LiveNode& node : nodes_) node.callRoll();
  next_roll_call_ = now + kRollCallEvery;
}

void LiveCluster::report(reports::Run& run) const {
  run.output = commons_.output;
  run.reason = commons_.board.breakdown();
}

sim::RuleId LiveCluster::addRule(sim::Rule rule) {
  const sim::RuleId id = ++rules_added_;
  if (const auto fault = kernelsPart(rule)) {
    kernel_faults_[id] = namespaces_->add(*fault);
    if (rule.only) return id;
    rule.only = sim::Traffic::kRdma;
  }
  const sim::Rule& kept = commons_.rules[id] = sorted(std::move(rule));
  for (LiveNode& node : nodes_) node.order<&Network::addRule>(id, kept);
  return id;
}

std::uint64_t LiveCluster::removeRule(sim::RuleId id) {
  std::uint64_t hits = 0;
  if (const auto fault = kernel_faults_.extract(id)) {
    namespaces_->remove(fault.mapped());
    hits = namespaces_->hits(fault.mapped());
  }
  if (commons_.rules.erase(id) == 0) return hits;
  if (const auto saved = commons_.hits.extract(id)) hits += saved.mapped();
  for (LiveNode& node : nodes_) hits += node.order<&Network::removeRule>(id);
  return hits;
}

std::size_t LiveCluster::resetStreams(const sim::Rule& where) {
  std::size_t count = 0;
  for (LiveNode& node : nodes_) count += node.call<&Network::resetStreams>(sorted(where));
  return count;
}

bool LiveCluster::kernelCan(netns::Fault::Effect effect) {
  if (!kernel_can_.contains(effect)) kernel_can_[effect] = netns::obstacle(effect).empty();
  return kernel_can_[effect];
}

std::optional<netns::Fault> LiveCluster::kernelsPart(const sim::Rule& rule) {
  const auto effect = kernelEffect(rule);
  if (namespaces_ == nullptr || !effect || rule.only == sim::Traffic::kRdma) return std::nullopt;
  // The kernel tells control from data by our port, which a library need not take.
  if (rule.only && !commons_.segment_names.empty()) return std::nullopt;
  if (!kernelCan(*effect)) return std::nullopt;

  netns::Fault fault{.effect = *effect,
                     .nodes = rule.nodes,
                     .peers = rule.peers,
                     .one_way = rule.one_way,
                     .delay = rule.delay,
                     .jitter = rule.jitter,
                     .chance = rule.chance,
                     .bytes_per_second = bytesPerSecond(rule)};
  if (rule.only)
    fault.purpose = rule.only == sim::Traffic::kTcp ? Purpose::kData : Purpose::kControl;
  return fault;
}

}  // namespace moonquake::live
