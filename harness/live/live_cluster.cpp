#include "harness/live/live_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/util/host_name.h"
#include "engine/util/text/quantity.h"
#include "harness/actions/action.h"
#include "harness/live/protocol/shared_log.h"
#include "harness/run/node_setup.h"

namespace moonquake::live {
namespace {

/// Whether a fault on TCP streams needs the engines' own sockets to pass through a TcpProxy.
/// The flags say what the router of the run's namespaces can do.
bool needsTcpProxy(const harness::Scenario& scenario, bool router_partitions,
                   bool router_throttles) {
  // The router cannot make a node's streams to several peers share one bottleneck.
  const bool one_pair = scenario.nodes.size() <= 2;
  return std::ranges::any_of(scenario.faults, [&](const harness::Fault& fault) {
    const std::string_view action = fault.action->name;
    if (!fault.action->scope.one_way && action != "conn_reset") return false;
    const harness::FaultImpact impact = actionFor(*fault.action).impact(fault);
    const bool done_by_router =
        impact.tcp && impact.control &&
        (action == "partition" ? router_partitions
                               : action == "throttle" && router_throttles && one_pair);
    return (impact.tcp || impact.control) && !done_by_router;
  });
}

/// Beyond loopback a scenario's own token is not enough, since anyone who has the file knows it.
bool needsSecret(const harness::Scenario& scenario, const std::vector<HostEntry>& hosts) {
  const auto on_loopback = [](const HostEntry& host) { return isLoopback(host.address); };
  const auto allows_anyone = [](const harness::NodeSpec& node) {
    const auto given = node.engine.find("allow_unauthenticated");
    bool allowed = false;
    return given != node.engine.end() && text::parseBool(given->second, allowed).ok() && allowed;
  };
  return !std::ranges::all_of(hosts, on_loopback) &&
         !std::ranges::all_of(scenario.nodes, allows_anyone);
}

/// The secret is not derived from the seed, since the results show that.
std::string randomSecret() {
  return fmt::format("{:016x}{:016x}", Env::system()->random(), Env::system()->random());
}

}  // namespace

LiveCluster::LiveCluster(const Context& context, harness::RunMode mode, const LiveOptions& options,
                         NodeRpcClient& rpc, RealTimePacer& pacer,
                         netns::NamespaceNetwork* namespaces)
    : ClusterBase(context),
      in_lockstep_(mode == harness::RunMode::kLockstep),
      pacer_(pacer),
      namespaces_(namespaces),
      log_memory_(in_lockstep_ ? SharedLog::kBytes : 0, harness::Arena::kShared),
      shared_{rpc, options, commonNodeConfig(options, rpc)} {
  rpc.onAbort([&history = context.history] { history.close(); });
  if (!allEnginesHave(context.history.scenario(), &harness::EngineCapabilities::uses_env))
    nameNodesByAddress();
  if (harness::needsStore(context.history.scenario())) startStore();
  if (needsSecret(context.history.scenario(), shared_.node_config.hosts))
    shared_.secret = randomSecret();
  for (NodeIndex node = 0; node < context.history.scenario().nodes.size(); ++node) {
    add(nodes_.emplace_back(context, node, engineObserver(node), shared_));
  }
  if (std::ranges::any_of(nodes_, &LiveNode::hasExtraCallers))
    wakeExtraCallersAt(context.history.trafficStart());
}

// All nodes' callers wake together, so that their calls overlap, and by the run's clock, so that
// they meet the faults however far that lags.
void LiveCluster::wakeExtraCallersAt(TimePoint time) {
  using namespace std::chrono_literals;
  const harness::RunHistory& history = context().history;
  if (time >= history.healTime()) return;
  const Duration interval = std::clamp<Duration>(history.scenario().duration / 16, 200us, 10ms);
  at(time, [this, time, interval] {
    for (LiveNode& node : nodes_) node.wakeExtraCallers(interval);
    wakeExtraCallersAt(time + interval);
  });
}

LiveNodeConfig LiveCluster::commonNodeConfig(const LiveOptions& options, NodeRpcClient& rpc) const {
  const harness::Scenario& scenario = context().history.scenario();
  LiveNodeConfig node_config{.seed = context().simulation.options().seed,
                             .in_lockstep = in_lockstep_,
                             .real_devices = options.devices,
                             .fabric = fmt::format("{:016x}", Env::system()->random()),
                             .forward_logs = context().options.on_log != nullptr,
                             .log_memory = log_memory_.memory()};
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    NodeHostInfo info = rpc.callHost<&NodeHost::info>(node);
    if (namespaces_ != nullptr)
      info = {netns::NamespaceNetwork::address(node), harness::kControlPort};
    node_config.hosts.push_back(
        {scenario.nodes[node].name, info.address, info.control_port, scenario.nodes[node].nics});
  }
  for (const harness::Fault& fault : scenario.faults) {
    if (fault.when) node_config.trigger_events.push_back(*fault.when);
  }
  return node_config;
}

// Faults tell nodes apart by host, so on loopback each node gets an address of its own. The address
// is derived from the node's port, which no other node on this machine has.
void LiveCluster::nameNodesByAddress() {
  const harness::Scenario& scenario = context().history.scenario();
  const bool in_namespaces = namespaces_ != nullptr;
  const bool router_partitions = in_namespaces && kernelSupports(RuleEffect::kPartition);
  const bool router_throttles = router_partitions && kernelSupports(RuleEffect::kThrottle);
  shared_.node_config.library = {
      .notifies = std::ranges::any_of(scenario.flows, &harness::Flow::notify),
      .in_namespace = in_namespaces,
      .use_tcp_proxy = needsTcpProxy(scenario, router_partitions, router_throttles)};
  for (HostEntry& host : shared_.node_config.hosts) {
    const int port = host.control_port;
    if (!in_namespaces) host.address = fmt::format("127.1.{}.{}", port >> 8, port & 255);
    host.name = host.address;
    shared_.segment_names.push_back(fmt::format("{}:{}", host.address, port));
  }
}

// Faults reach only a store that the scenario asks for, so one that a profile asks for is no host.
void LiveCluster::startStore() {
  const harness::Scenario& scenario = context().history.scenario();
  const netns::NodeId place = scenario.nodes.size();
  Address address{"127.0.0.1", 0};
  if (namespaces_ != nullptr)
    address = {netns::NamespaceNetwork::address(place), harness::kControlPort};
  const auto enter_namespace = [this, place] {
    if (namespaces_ != nullptr) namespaces_->enter(place);
  };
  address.port = store_.emplace(address, enter_namespace).port();
  shared_.node_config.library.store_address = fmt::format("{}:{}", address.host, address.port);
  if (!scenario.store) return;
  shared_.node_config.hosts.push_back(
      {shared_.segment_names.empty() ? harness::kStoreHost : address.host, address.host,
       address.port});
}

bool LiveCluster::step(TimePoint limit) {
  sim::EventScheduler& scheduler = context().simulation.scheduler();
  NodeRpcClient& rpc = shared_.rpc;
  for (;;) {
    for (LiveNode& node : nodes_) node.poll();
    printSharedLog();
    if (context().history.closed()) return false;
    const TimePoint now = scheduler.now();
    if (scheduler.next() == now) return scheduler.step();

    // Nothing more is due at this instant, so the faults that its events triggered have been
    // injected.
    rpc.resumePausedThreads();
    if (now >= limit) return false;
    if (now >= next_heartbeat_) sendHeartbeats(now);

    const TimePoint goal = std::min({scheduler.next().value_or(limit), limit, next_heartbeat_});
    const bool clock_waits = goal == now && scheduler.next() != now;
    const bool received = rpc.waitForInput(clock_waits ? SuspendTolerantStopwatch::kPollInterval
                                                       : pacer_.timeUntil(goal));
    const TimePoint reached = std::max(now, std::min(goal, pacer_.maxRunTime()));
    pacer_.advanceTo(reached);
    if (received) scheduler.at(reached, sim::EventPriority::kSystem, [&rpc] { rpc.dispatch(); });
    if (scheduler.step(reached)) return true;
  }
}

void LiveCluster::sendHeartbeats(TimePoint now) {
  if (!std::ranges::all_of(nodes_, &LiveNode::heartbeatAcked)) return;
  for (LiveNode& node : nodes_) node.sendHeartbeat();
  next_heartbeat_ = now + (in_lockstep_ ? kLockstepHeartbeatInterval : kHeartbeatInterval);
}

void LiveCluster::printSharedLog() const {
  if (log_memory_.memory().empty() || !context().options.on_log) return;
  SharedLog(log_memory_.memory()).drain([this](const SharedLog::Header& header, auto line) {
    const harness::RunHistory& history = context().history;
    context().options.on_log(
        fmt::format("{} {}: {}: {}", history.timeText(pacer_.runTimeAt(header.time)),
                    history.name(header.node), harness::levelName(header.level), line));
  });
}

void LiveCluster::report(reports::RunResult& run) const {
  printSharedLog();
  if (in_lockstep_) run.trace_hash = fmt::format("{:016x}", context().simulation.trace().hash());
  run.output = shared_.output;
  run.reason = shared_.rpc.abortReason();
}

RuleId LiveCluster::addRule(FaultRule rule) {
  const RuleId id = ++rules_added_;
  if (routerApplies(rule)) {
    router_rules_[id] = namespaces_->add(rule);
    if (!rule.only.contains(TrafficKind::kRdma)) return id;
    rule.only = TrafficKind::kRdma;
  }
  counters_[id] = shareBetweenProcesses(rule);
  shared_.rules[id] = std::move(rule);
  for (LiveNode& node : nodes_) node.addRule(id);
  return id;
}

std::uint64_t LiveCluster::removeRule(RuleId id) {
  std::uint64_t hits = 0;
  if (const auto fault = router_rules_.extract(id)) {
    namespaces_->remove(fault.mapped());
    hits = namespaces_->hits(fault.mapped());
  }
  if (shared_.rules.erase(id) == 0) return hits;
  counters_.erase(id);
  if (const auto saved = shared_.hits.extract(id)) hits += saved.mapped();
  for (LiveNode& node : nodes_) hits += node.callOrDefer<&rpc::FaultAgent::removeRule>(id);
  return hits;
}

std::size_t LiveCluster::resetStreams(const FaultRule& where) {
  std::size_t count = 0;
  for (LiveNode& node : nodes_) count += node.call<&NodeStreams::resetStreams>(where);
  return count;
}

bool LiveCluster::dropsArpPacket(const NetworkPath& path) {
  bool dropped = false;
  for (const auto& [id, rule] : shared_.rules) {
    if (rule.effect != RuleEffect::kPartition || !matches(rule, path)) continue;
    ++shared_.hits[id];
    dropped = true;
  }
  return dropped;
}

bool LiveCluster::kernelSupports(RuleEffect effect) {
  if (!kernel_supports_.contains(effect))
    kernel_supports_[effect] = netns::whyUnavailable(effect).empty();
  return kernel_supports_[effect];
}

bool LiveCluster::routerApplies(const FaultRule& rule) {
  if (namespaces_ == nullptr || rule.only == TrafficKind::kRdma) return false;
  // The kernel tells control from data traffic by our control port, which a library need not use.
  const bool by_port =
      rule.only.contains(TrafficKind::kTcp) != rule.only.contains(TrafficKind::kControl);
  if (by_port && !shared_.segment_names.empty()) return false;
  return namespaces_->canExpress(rule) && kernelSupports(rule.effect);
}

}  // namespace moonquake::live
