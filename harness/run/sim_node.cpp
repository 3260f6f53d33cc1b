#include "harness/run/sim_node.h"

#include "harness/run/node_setup.h"

namespace moonquake::harness {
namespace {

/// A killed process's engine is still destroyed here, where in life the kernel would clean up. No
/// fault may keep it from that.
class FaultsWhileAlive final : public VerbsFaults {
 public:
  FaultsWhileAlive(std::shared_ptr<VerbsFaults> faults, const sim::Process& process)
      : faults_(std::move(faults)), process_(process) {}

  int failCall(VerbsCall call, const VerbsSite& site) override {
    return process_.killed() ? 0 : faults_->failCall(call, site);
  }
  ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) override {
    return faults_->failWork(work, site);
  }
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) override {
    return faults_->flipBit(work, site);
  }
  bool holdCompletion(const VerbsSite& site) override { return faults_->holdCompletion(site); }

 private:
  const std::shared_ptr<VerbsFaults> faults_;
  const sim::Process& process_;
};

sim::HostOptions hostOptions(History& history, NodeIndex node) {
  const NodeSpec& spec = history.scenario().nodes[node];
  SoftRdmaOptions device = deviceOptions(spec.device);
  device.on_misuse = [&history, node](const std::string& what) {
    history.tell(&Witness::misused, node, what);
  };
  return {.nics = spec.nics, .device = std::move(device)};
}

}  // namespace

SimNode::SimNode(const Parts& parts, NodeIndex index, Observer observer)
    : Node(parts, index, hostOptions(parts.history, index)),
      observer_(std::move(observer)),
      hardware_(*this, index, spec().nics),
      memory_(parts.workload.member(index).memory) {}

SimNode::~SimNode() { takeDown(Exit::kKill); }

void SimNode::start(Platform& platform) {
  verbs_ = std::make_shared<FaultVerbs>(
      process()->makeVerbs(), std::make_shared<FaultsWhileAlive>(seams().verbs(), *process()));
  process()->fail_stream_call = std::bind_front(&StreamSeam::failCall, &seams().streams());
  proxy_executor_ = process()->makeExecutor("fault proxy");
  proxy_executor_->start();
  if (spec().on_gpu) gpu_ = std::make_shared<sim::Gpu>(memory_);
  if (spec().moves) platform.config.set("rpc_server_port", kControlPort + lives_++ % 1000);
  platform.start_engine = [this](Config config) {
    config.set("topology", "none");  // Where this process's pages lie is no part of a run.
    // Nothing outside the run can reach a simulated host.
    if (!config.values().contains("allow_unauthenticated"))
      config.set("allow_unauthenticated", true);
    return localEngine(config, engineOptions());
  };
  platform.on_unregistered = [this](std::span<const std::byte> memory) {
    if (device() != nullptr) device()->memoryFreed(memory.data(), memory.size());
  };
}

EngineOptions SimNode::engineOptions() {
  EngineOptions engine{.env = process(), .verbs = verbs_, .cuda = gpu_};
  engine.observer = [this](const Event& event) {
    if (!process()->killed()) observer_(event);
  };
  engine.wrap_transport = [this](TransportType type, std::shared_ptr<Transport> inner) {
    if (options().wrap_transport) inner = options().wrap_transport(std::move(inner));
    return behindProxy(std::move(inner), seams().transport(type), *process(), *proxy_executor_);
  };
  return engine;
}

std::optional<Holdings> SimNode::holdings() {
  return holdingsOf(verbs_->counts(), process()->census());
}

Holdings SimNode::finish() {
  proxy_executor_.reset();
  const Holdings left = *holdings();
  verbs_.reset();
  if (gpu_ && gpu_->objects() > 0) {
    history().tell(&Witness::leaked, index(), "it left streams or pinned ranges of CUDA's");
  }
  return left;
}

}  // namespace moonquake::harness
