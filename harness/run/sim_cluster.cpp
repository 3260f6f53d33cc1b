#include "harness/run/sim_cluster.h"

#include <fmt/core.h>

#include <cerrno>
#include <functional>

#include "faultproxy/hardware/hardware_verbs.h"
#include "harness/run/node_setup.h"
#include "harness/sim/stream_network.h"

namespace moonquake::harness {
namespace {

sim::SimHostRdmaOptions hostOptions(const RunHistory& history, NodeIndex node,
                                    std::span<const std::byte> memory,
                                    std::function<void(const std::string&)> on_misuse) {
  const NodeSpec& spec = history.scenario().nodes[node];
  SoftRdmaOptions device = deviceOptions(spec.device, history.scenario().hardware);
  device.on_misuse = std::move(on_misuse);
  if (spec.on_gpu) {
    device.gpu_at = [memory](const void* address) {
      const auto offset = reinterpret_cast<std::uintptr_t>(address) -
                          reinterpret_cast<std::uintptr_t>(memory.data());
      const bool inside = offset < memory.size();
      return inside ? std::optional(0) : std::nullopt;
    };
  }
  return {.nics = spec.nics, .device = std::move(device)};
}

}  // namespace

SimNode::SimNode(const Context& context, NodeIndex index, Observer observer)
    : ClusterNode(context, index,
                  hostOptions(context.history, index, context.workload.node(index).memory,
                              std::bind_front(&SimNode::onDeviceMisuse, this))),
      observer_(std::move(observer)),
      nic_injector_(*this, index, spec().nics),
      memory_(context.workload.node(index).memory) {}

SimNode::~SimNode() { takeDown(ExitMode::kKill); }

void SimNode::start(AppOptions& app_options) {
  verbs_ = std::make_shared<SimFaultVerbs>(process(), faultHooks().verbs(), memory_);
  process()->stream_fault_hook = std::bind_front(&SimNode::failStreamCall, this);
  proxy_executor_ = process()->makeExecutor("fault proxy");
  proxy_executor_->start();
  if (spec().on_gpu)
    gpu_ = std::make_shared<sim::SimGpu>(memory_, hasDmabufs(history().scenario().hardware));
  if (options().log_level) app_options.config.set("log_level", levelName(*options().log_level));
  if (spec().changes_address)
    app_options.config.set("rpc_server_port", kControlPort + incarnation_++ % 1000);
  app_options.start_engine = [this](Config config) {
    // The real placement of this process's pages must not affect a run.
    config.set("topology", "none");
    // Nothing outside the run can reach a simulated host.
    if (!config.values().contains("allow_unauthenticated"))
      config.set("allow_unauthenticated", true);
    return makeInProcessEngine(config, engineOptions());
  };
  app_options.on_unregistering = [this](std::span<const std::byte> memory) {
    verbs_->finishCallsWithin(memory);
  };
  app_options.on_unregistered = [this](std::span<const std::byte> memory) {
    if (device() != nullptr) device()->memoryFreed(memory.data(), memory.size());
  };
}

int SimNode::failStreamCall(std::string_view call, Purpose purpose) {
  if (call != "read" && call != "write") {
    // A listener is already counted when it binds.
    const sim::ObjectCounts& counts = process()->objectCounts();
    const std::size_t needed = counts.streams + counts.listeners + (call == "listen" ? 0 : 1);
    if (needed > history().scenario().hardware.descriptors) return EMFILE;
  }
  return faultHooks().streams().failCall(call, purpose);
}

void SimNode::onDeviceMisuse(const std::string& what) {
  if (!verbs_ || !verbs_->excusesMisuse())
    history().publish(&RunObserver::onDeviceMisuse, index(), what);
}

EngineOptions SimNode::engineOptions() {
  const HardwareVerbsOptions hardware{.hardware = history().scenario().hardware,
                                      .rails = spec().rails,
                                      .hooks = faultHooks().verbs()};
  EngineOptions engine{.env = process(),
                       .verbs = std::make_shared<HardwareVerbs>(verbs_, process(), hardware),
                       .cuda = gpu_};
  engine.observer = [this](const Event& event) {
    if (!process()->killed()) observer_(event);
  };
  engine.wrap_transport = [this](TransportType type, std::shared_ptr<Transport> inner) {
    if (options().wrap_transport) inner = options().wrap_transport(std::move(inner));
    return wrapInFaultProxy(std::move(inner), faultHooks().transport(type), *process(),
                            *proxy_executor_);
  };
  return engine;
}

std::optional<NodeResourceCounts> SimNode::resources() {
  return resourcesOf(verbs_->faultVerbs().counts(), process()->objectCounts());
}

NodeResourceCounts SimNode::finish() {
  proxy_executor_.reset();
  verbs_->finishCalls();
  const NodeResourceCounts left = *resources();
  verbs_.reset();
  if (gpu_ && gpu_->liveObjects() > 0) {
    history().publish(&RunObserver::onLeak, index(), "it left streams or pinned ranges of CUDA's");
  }
  return left;
}

SimCluster::SimCluster(const Context& context)
    : ClusterBase(context), simulation_(context.simulation) {
  for (NodeIndex node = 0; node < context.history.scenario().nodes.size(); ++node) {
    add(nodes_.emplace_back(context, node, engineObserver(node)));
  }
  if (!context.history.scenario().store) return;
  store_process_ = simulation_.addHost(kStoreHost).startProcess();
  store_.emplace(*store_process_, Address{kStoreHost, kControlPort});
}

void SimCluster::report(reports::RunResult& run) const {
  run.trace_hash = fmt::format("{:016x}", simulation_.trace().hash());
}

std::uint64_t SimCluster::removeRule(RuleId rule) {
  simulation_.rules().remove(rule);
  return simulation_.rules().hits(rule);
}

std::size_t SimCluster::resetStreams(const FaultRule& where) {
  return simulation_.streamNetwork().resetConnections(where);
}

std::size_t SimCluster::sendStrayClients(NodeIndex node, TrafficKinds only,
                                         const std::string& fragment) {
  if (!stray_clients_) {
    stray_process_ = simulation_.addHost("(stranger)").startProcess();
    stray_clients_.emplace(*stray_process_);
  }
  std::size_t count = 0;
  for (const auto& [address, purpose] :
       simulation_.streamNetwork().listeners(*simulation_.findHost(context().history.name(node)))) {
    if (!only.contains(trafficOf(purpose))) continue;
    stray_clients_->send(address, purpose, fragment);
    ++count;
  }
  return count;
}

}  // namespace moonquake::harness
