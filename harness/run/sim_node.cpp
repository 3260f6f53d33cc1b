#include "harness/run/sim_node.h"

#include <moonquake/fault_proxy_transport.h>

#include <algorithm>
#include <array>
#include <climits>

namespace moonquake::harness {
namespace {

constexpr int kControlPort = 7000;

sim::HostOptions hostOptions(History& history, NodeIndex node) {
  const NodeSpec& spec = history.scenario().nodes[node];
  SoftRdmaOptions device;
  device.mtu = static_cast<std::uint32_t>(spec.device.mtu.value_or(device.mtu));
  device.max_mr_size = spec.device.max_mr_size.value_or(device.max_mr_size);
  device.max_cqe = static_cast<int>(
      std::min<std::uint64_t>(spec.device.max_cqe.value_or(device.max_cqe), INT_MAX));
  device.on_misuse = [&history, node](const std::string& what) {
    history.tell(&Witness::misused, node, what);
  };
  return {.nics = spec.nics, .device = std::move(device)};
}

}  // namespace

std::string segmentNameOf(const NodeSpec& node) {
  return node.name + ":" + std::to_string(kControlPort);
}

std::string_view levelName(LogLevel level) {
  constexpr auto kNames = std::to_array<std::string_view>({"debug", "info", "warning", "error"});
  return kNames[static_cast<std::size_t>(level)];
}

SimNode::SimNode(sim::Room& room, History& history, Member& member, const RunOptions& options,
                 Observer observer)
    : room_(room),
      history_(history),
      member_(member),
      spec_(history.scenario().nodes[member.index]),
      options_(options),
      observer_(std::move(observer)),
      host_(room.addHost(spec_.name, hostOptions(history, member.index))),
      hardware_(host_.device(), member.index, spec_.nics),
      exit_(room.scheduler(), sim::Priority::kFault, [this] {
        destroy();
        advance();
      }) {}

SimNode::~SimNode() { takeDown(Exit::kKill); }

void SimNode::takeDown(Exit how) {
  ++downs_;
  if (!process_) return;
  if (how == Exit::kKill) {
    process_->kill();
    return destroy();
  }
  if (stop_ == Stop::kNo) stop_ = Stop::kSignalled;
  advance();
}

void SimNode::bringUp() {
  --downs_;
  advance();
}

void SimNode::freeze() {
  if (freezes_++ == 0 && process_) process_->freeze();
}

void SimNode::thaw() {
  if (--freezes_ == 0 && process_) process_->thaw();
  advance();
}

App* SimNode::app() const { return freezes_ == 0 && stop_ == Stop::kNo ? app_.get() : nullptr; }

void SimNode::count() {
  if (process_) history_.tell(&Witness::counted, member_.index, holdings());
}

void SimNode::advance() {
  if (!process_ && downs_ == 0) boot();
  if (stop_ == Stop::kSignalled && freezes_ == 0) shutDown();
}

void SimNode::boot() {
  note("starts");
  history_.tell(&Witness::started, member_.index);
  process_ = host_.startProcess();
  verbs_ = std::make_shared<FaultVerbs>(process_->makeVerbs(), seams_.verbs());
  proxy_executor_ = process_->makeExecutor("fault proxy");
  proxy_executor_->start();
  app_ = std::make_unique<App>(history_, member_, makePlatform());
  if (freezes_ > 0) process_->freeze();
}

Platform SimNode::makePlatform() {
  Platform platform;
  platform.config = std::make_shared<Config>(configOf(history_.scenario(), member_.index));
  platform.config->set("rpc_server_hostname", spec_.name);
  platform.config->set("rpc_server_port", kControlPort);
  if (options_.log_level) platform.config->set("log_level", levelName(*options_.log_level));

  platform.options.env = process_;
  platform.options.verbs = verbs_;
  platform.options.observer = [this](const Event& event) {
    if (!process_->killed()) observer_(event);
  };
  platform.options.wrap_transport = [this](TransportType type, std::shared_ptr<Transport> inner) {
    if (options_.wrap_transport) inner = options_.wrap_transport(std::move(inner));
    auto proxy = std::make_shared<FaultProxyTransport>(std::move(inner), FaultPolicy(), *process_,
                                                       *proxy_executor_);
    proxy->setFaults(seams_.transport(type));
    return proxy;
  };

  platform.segment_name = [&scenario = history_.scenario()](NodeIndex node) {
    return segmentNameOf(scenario.nodes[node]);
  };
  platform.on_unregistered = [this](std::span<const std::byte> memory) {
    if (host_.device()) host_.device()->memoryFreed(memory.data(), memory.size());
  };
  return platform;
}

void SimNode::shutDown() {
  stop_ = Stop::kUnderWay;
  app_->shutdown([this] { exit_.arm(room_.now()); });
}

void SimNode::destroy() {
  exit_.cancel();
  app_.reset();
  proxy_executor_.reset();
  note("has exited");
  history_.tell(&Witness::exited, member_.index, holdings());
  verbs_.reset();
  process_.reset();
  stop_ = Stop::kNo;
}

Holdings SimNode::holdings() const {
  const VerbsCounts verbs = verbs_->counts();
  const sim::Census& census = process_->census();
  return {.contexts = verbs.contexts,
          .pds = verbs.pds,
          .mrs = verbs.mrs,
          .cqs = verbs.cqs,
          .qps = verbs.qps,
          .streams = census.streams,
          .listeners = census.listeners,
          .watches = census.watches,
          .timers = census.timers,
          .executors = census.executors};
}

void SimNode::note(std::string_view what) {
  room_.trace().add(spec_.name, what);
  history_.note(spec_.name, what);
}

}  // namespace moonquake::harness
