#include "harness/live/node/node_runtime.h"

#include <algorithm>
#include <climits>
#include <functional>
#include <utility>

#include "faultproxy/hardware/descriptor_limit.h"
#include "faultproxy/hardware/hardware_verbs.h"
#include "faultproxy/soft_rdma/device/system_extra_verbs.h"
#include "harness/live/node/failing_socket_env.h"
#include "harness/live/node/remote_transport_faults.h"
#include "harness/live/protocol/shared_log.h"
#include "harness/run/node_setup.h"

namespace moonquake::live {

NodeRuntime::NodeRuntime(const LiveNodeConfig& node_config, rpc::Server& rpc,
                         const NodeForkHooks& fork_hooks)
    : node_config_(node_config),
      rpc_(rpc),
      fork_hooks_(fork_hooks),
      gpu_allocator_(
          node_config.gpu,
          [this](const std::string& what) { rpc_.notify<&NodeUpcallHandler::onMisuse>(what); }),
      base_env_(std::make_shared<HostTableEnv>(node_config.hosts,
                                               std::bind_front(&NodeRuntime::log, this))),
      fabric_(joinFabric()),
      streams_(node_config, base_env_),
      env_(makeEnv()),
      verbs_faults_(std::make_shared<rpc::RemoteVerbsFaults>(rpc)),
      verbs_(std::make_shared<FaultVerbs>(makeVerbs(), verbs_faults_)),
      hardware_verbs_(std::make_shared<HardwareVerbs>(
          verbs_, base_env_,
          HardwareVerbsOptions{node_config.hardware, node_config.rails, /*finds_huge_pages=*/true,
                               verbs_faults_})),
      fault_agent_(verbs_faults_, verbs_, fabric_, node_config.node, streams_.table()),
      proxy_executor_(env_->makeExecutor("fault proxy")) {
  for (int number = 0; isKnown(TransportType{number}); ++number) {
    const TransportType type{number};
    transport_faults_[type] = std::make_shared<RemoteTransportFaults>(rpc, type);
  }
  proxy_executor_->start();
  // What the harness has opened so far is not the engine's.
  if (const std::uint64_t ceiling = node_config.hardware.descriptors; ceiling < INT_MAX)
    limitDescriptors(ceiling + harness::processUsage().open_files);
}

void NodeRuntime::log(LogLevel level, std::string_view line) {
  if (!node_config_.forward_logs) return;
  if (node_config_.log_memory.empty()) {
    rpc_.notify<&NodeUpcallHandler::onLog>(level, line);
  } else {
    SharedLog(node_config_.log_memory).append(node_config_.node, level, line);
  }
}

SoftRdmaOptions NodeRuntime::softDeviceOptions() const {
  SoftRdmaOptions options = harness::deviceOptions(node_config_.soft_device, node_config_.hardware);
  for (int nic = 0; nic < node_config_.hosts[node_config_.node].nics; ++nic)
    options.gids.push_back(softGid(node_config_.node, nic));
  options.second_address = !node_config_.library.path.empty() && !node_config_.hardware.rail_only;
  showRailsInGrhs(node_config_.hardware, node_config_.rails, options);
  return options;
}

std::shared_ptr<Verbs> NodeRuntime::sysfsVerbs() const {
  return fabric_ ? withAddressesOf({node_config_.hardware, node_config_.rails}, device()) : nullptr;
}

std::shared_ptr<ExtraVerbs> NodeRuntime::extraVerbs() const {
  if (!fabric_) return std::make_shared<SystemExtraVerbs>();
  return std::dynamic_pointer_cast<ExtraVerbs>(device());
}

soft::CmNetwork NodeRuntime::cmNetwork() const {
  if (!fabric_) return {};
  std::vector<soft::IpAddress> addresses;
  addresses.reserve(node_config_.hosts.size());
  for (const HostEntry& host : node_config_.hosts)
    addresses.push_back(soft::parseIpAddress(host.address).value_or(soft::IpAddress{}));
  return {std::dynamic_pointer_cast<soft::MadAgent>(device()),
          soft::MachineAddresses::ofTable(std::move(addresses), node_config_.node),
          node_config_.hardware.rail_only ? std::optional(node_config_.rails) : std::nullopt};
}

std::shared_ptr<SoftFabric> NodeRuntime::joinFabric() {
  const int nics = node_config_.hosts[node_config_.node].nics;
  if (nics == 0 || !node_config_.real_devices.empty()) return nullptr;
  SoftRdmaOptions options = softDeviceOptions();
  options.seed = node_config_.seed;
  options.on_misuse = [this](const std::string& what) {
    rpc_.notify<&NodeUpcallHandler::onMisuse>(what);
  };
  return SoftFabric::join(base_env_, node_config_.fabric, std::move(options));
}

std::shared_ptr<Verbs> NodeRuntime::makeVerbs() {
  if (fabric_) return counter_.wrap(device(), device()->deviceNames());
  const auto names = node_config_.real_devices.begin();
  return counter_.wrap(Verbs::system(),
                       {names, names + node_config_.hosts[node_config_.node].nics});
}

std::shared_ptr<Env> NodeRuntime::makeEnv() {
  const auto ask_harness = [this](std::string_view call, Purpose purpose) {
    if (!sockets_hooked_.load(std::memory_order_relaxed)) return 0;
    return rpc_.query<&NodeUpcallHandler::failSocketCall>(call, purpose).value_or(0);
  };
  return counter_.wrap(std::make_shared<FailingSocketEnv>(streams_.env(), ask_harness));
}

EngineOptions NodeRuntime::engineOptions() {
  EngineOptions options{.env = env_, .verbs = hardware_verbs_, .cuda = gpu_allocator_.cuda()};
  options.observer = [this](const Event& event) {
    // No fault is injected until the harness's call has returned, so there is no point in pausing
    // the thread that serves it.
    if (std::ranges::count(node_config_.trigger_events, event.type) > 0 && !env_->mayBlock()) {
      rpc_.notifyAndPause<&NodeUpcallHandler::onEvent>(event, event.peer, event.detail);
    } else {
      rpc_.notify<&NodeUpcallHandler::onEvent>(event, event.peer, event.detail);
    }
  };
  options.wrap_transport = [this](TransportType type, std::shared_ptr<Transport> inner) {
    if (fork_hooks_.wrap_transport) inner = fork_hooks_.wrap_transport(std::move(inner));
    return harness::wrapInFaultProxy(std::move(inner), transport_faults_.at(type), *env_,
                                     *proxy_executor_);
  };
  return options;
}

void NodeRuntime::setHookedTransports(TransportMask hooked) {
  for (const auto& [type, faults] : transport_faults_)
    faults->setEnabled((hooked & maskOf(type)) != 0);
}

void NodeRuntime::memoryFreed(std::span<const std::byte> memory) {
  if (fabric_) device()->memoryFreed(memory.data(), memory.size());
}

void NodeRuntime::heartbeat() {
  base_env_->afterAllExecutorsRun([this] { rpc_.notify<&NodeUpcallHandler::onHeartbeatAck>(); });
}

harness::NodeResourceCounts NodeRuntime::countResources() const {
  harness::NodeResourceCounts resources = harness::resourcesOf(verbs_->counts(), counter_);
  const harness::ProcessUsage now = harness::processUsage();
  resources.heap_bytes = now.heap_bytes - std::min(now.heap_bytes, inherited_heap_);
  resources.open_files = now.open_files;
  return resources;
}

harness::NodeResourceCounts NodeRuntime::countLeakedResources() {
  proxy_executor_.reset();
  if (const std::string leaks = gpu_allocator_.describeLeaks(); !leaks.empty())
    rpc_.notify<&NodeUpcallHandler::onMisuse>(leaks);
  harness::NodeResourceCounts left = countResources();
  for (std::size_t* count : {&left.contexts, &left.watches})
    *count -= std::min<std::size_t>(*count, excused_contexts_);
  return left;
}

}  // namespace moonquake::live
