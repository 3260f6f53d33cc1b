#include "harness/live/live_node.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "harness/live/library_engine.h"
#include "harness/live/remote_engine.h"
#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"
#include "harness/run/node_setup.h"
#include "harness/sim/named_random.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::live {

using harness::RunObserver;

constexpr Duration kResourceLogInterval = std::chrono::seconds(10);

LiveNode::LiveNode(const Context& context, NodeIndex index, Observer observer, SharedState& shared)
    : ClusterNode(context, index),
      shared_(shared),
      observer_(std::move(observer)),
      agent_(*this, *faultHooks().verbs(), shared.options.devices.empty() ? spec().nics : 0) {
  shared.rpc.attach(index, *this, agent_);
}

LiveNode::~LiveNode() { takeDown(harness::ExitMode::kKill); }

void LiveNode::poll() {
  if (alive_ && shared_.rpc.hasExited(index())) handleNodeLost();
  // To ask about every poll of a CQ would slow a spinning engine down, and in lockstep keep time
  // from jumping.
  agent_.updateSubscription(faultHooks().verbs()->queries());
  TransportMask hooked = 0;
  for (int type = 0; isKnown(TransportType{type}); ++type) {
    if (faultHooks().transport(TransportType{type})->hooks.empty()) continue;
    hooked |= maskOf(TransportType{type});
  }
  if (running() && std::exchange(hooked_transports_, hooked) != hooked)
    call<&NodeRuntime::setHookedTransports>(hooked);
  const bool sockets_hooked = !faultHooks().streams().hooks.empty();
  if (running() && std::exchange(sockets_hooked_, sockets_hooked) != sockets_hooked)
    call<&NodeRuntime::setSocketsHooked>(sockets_hooked);
}

void LiveNode::sendHeartbeat() {
  if (!running()) return;
  heartbeat_timer_.emplace();
  shared_.rpc.post<&EngineServer::heartbeat>(index());
}

bool LiveNode::heartbeatAcked() {
  if (!running() || !heartbeat_timer_) return true;
  if (heartbeat_timer_->elapsed() > shared_.options.hang_timeout) handleNodeLost();
  return false;
}

std::optional<std::string> LiveNode::roundTrip(const rpc::Frame& frame) {
  if (!running()) return std::nullopt;
  auto reply = shared_.rpc.roundTrip(index(), frame);
  if (!reply) handleNodeLost();
  return reply;
}

void LiveNode::callAgents(const rpc::Frame& frame) {
  if (frozen_) return deferred_calls_.push_back(frame);
  roundTrip(frame);
}

std::size_t LiveNode::sumOverAgents(const rpc::Frame& frame) {
  const auto reply = roundTrip(frame);
  return reply ? rpc::decode<std::size_t>(*reply) : 0;
}

SlotPlacement LiveNode::slotPlacement() const {
  if (spec().on_gpu) return SlotPlacement::kHarness;
  if (harness::servesFile(history().scenario(), index())) return SlotPlacement::kFile;
  return harness::NodeSettings(history().scenario(), index()).exports_slots
             ? SlotPlacement::kEngine
             : SlotPlacement::kHarness;
}

std::string LiveNode::filePathOf(NodeIndex node) const {
  return fmt::format("{}/moonquake-{}-{}", harness::temporaryFolder(), shared_.node_config.fabric,
                     node);
}

std::string LiveNode::segmentNameOf(NodeIndex node) const {
  if (harness::servesFile(history().scenario(), node)) return "file://" + filePathOf(node);
  if (!shared_.segment_names.empty()) return shared_.segment_names[node];
  return harness::segmentNameOf(history().scenario(), node);
}

void LiveNode::start(harness::AppOptions& app_options) {
  app_options.segment_name = [this](NodeIndex node) { return segmentNameOf(node); };
  app_options.start_engine = [this](const Config& config) {
    return spec().library.empty() ? makeRemoteEngine(*this, config)
                                  : makeLibraryEngine(*this, config);
  };
  // A library prints its own log, and what that does to its heap could change a run in lockstep.
  if (options().log_level && (spec().library.empty() || !shared_.node_config.in_lockstep))
    app_options.config.set("log_level", harness::levelName(*options().log_level));
  if (!shared_.segment_names.empty()) {
    const HostEntry& host_entry = shared_.node_config.hosts[index()];
    app_options.config.set("rpc_server_hostname", host_entry.address);
    app_options.config.set("rpc_server_port", host_entry.control_port);
    if (history().scenario().store) {
      app_options.config.set("metadata_servers", shared_.node_config.library.store_address);
      app_options.config.set("local_segment_name", segmentNameOf(index()));
    }
  }
  if (!shared_.secret.empty()) {
    const auto own = spec().engine.find("auth_token");
    app_options.config.set("auth_token",
                           shared_.secret + (own == spec().engine.end() ? "" : own->second));
  }
  app_options.on_unregistered = [this](std::span<const std::byte> memory) {
    call<&NodeRuntime::memoryFreed>(std::span(address_map_.toActual(memory.data()), memory.size()));
  };
  if (history().closed()) return;

  LiveNodeConfig node_config = shared_.node_config;
  node_config.node = index();
  node_config.seed = sim::namedRandom(node_config.seed, spec().name).next();
  node_config.incarnation = incarnations_++;
  node_config.threads = spec().threads;
  node_config.extra_callers = spec().extra_callers;
  node_config.soft_device = spec().device;
  node_config.hardware = history().scenario().hardware;
  node_config.rails = spec().rails;
  node_config.gpu = spec().on_gpu ? gpuKind(shared_.options) : GpuKind::kNone;
  node_config.library.path = spec().library;
  node_config.library.start = libraryStart();
  node_config.foreign_memory = shared_.rpc.foreignMemory(index());
  shared_.rpc.callHost<&NodeHost::spawn>(index(), node_config);
  alive_ = shared_.rpc.abortReason().empty();
  address_map_ = {};
  hang_detector_ = {};
  for (NodeIndex peer = 0; peer < history().scenario().nodes.size(); ++peer) {
    address_map_.addPeer(segmentNameOf(peer), shared_.rpc.memory(peer));
  }
  if (spec().on_gpu) placeSlotsOnGpu();

  // The active faults are applied before the engine starts.
  for (const auto& [id, rule] : shared_.rules) {
    call<&rpc::FaultAgent::addRule>(id, withOwnRandom(rule), /*also_sent=*/false);
  }
  agent_.reapplyFaults();
  poll();
}

harness::LibraryStart LiveNode::libraryStart() const {
  harness::LibraryStart start = spec().library_start;
  const HostEntry& host = shared_.node_config.hosts[index()];
  const harness::NodeSettings settings(history().scenario(), index());
  for (harness::EnvironmentVariable& variable : start.environment) {
    variable.value = harness::expandPlaceholders(
        variable.value, {host.address, host.control_port, settings.rdma_nics > 0, settings.tcp});
  }
  return start;
}

void LiveNode::placeSlotsOnGpu() {
  const std::span<std::byte> logical_slots = shared_.rpc.memory(index());
  const GpuSlotAllocation allocation = call<&NodeRuntime::allocateGpuSlots>(logical_slots.size());
  if (!running()) return;
  if (!allocation.status.ok()) {
    return shared_.rpc.abortRun(fmt::format("{} cannot put its slots on the GPU: {}", spec().name,
                                            allocation.status.message()));
  }
  shared_.rpc.callHost<&NodeHost::attachGpuSlots>(index(), allocation.handle);
  address_map_.setLocalBase(logical_slots, allocation.base);
}

// Every node is given every rule, and applies it to the RDMA packets that it receives.
void LiveNode::addRule(RuleId id) {
  callOrDefer<&rpc::FaultAgent::addRule>(id, withOwnRandom(shared_.rules.at(id)),
                                         /*also_sent=*/false);
}

FaultRule LiveNode::withOwnRandom(FaultRule rule) const {
  rule.random = sim::namedRandom(rule.random, spec().name);
  return rule;
}

void LiveNode::saveHits() {
  for (const auto& [id, rule] : shared_.rules)
    shared_.hits[id] += call<&rpc::FaultAgent::takeHits>(id);
}

void LiveNode::signal(Signal signal) {
  saveHits();
  if (!alive_) return;
  switch (signal) {
    case Signal::kKill:
      return endProcess(ProcessEndMode::kKill, W_EXITCODE(0, SIGKILL));
    case Signal::kStop:
      if (spec().threads > 1) call<&EngineServer::waitForSubmissions>();
      if (!alive_) return;
      frozen_ = true;
      shared_.rpc.callHost<&NodeHost::freeze>(index());
      return;
    case Signal::kContinue:
      frozen_ = false;
      shared_.rpc.callHost<&NodeHost::thaw>(index());
      for (const rpc::Frame& frame : std::exchange(deferred_calls_, {})) roundTrip(frame);
  }
}

std::optional<harness::NodeResourceCounts> LiveNode::resources() {
  if (running() && !spec().library.empty()) checkLibrary();
  if (!running()) return std::nullopt;
  // Peerless QPs are counted before and after, so that none that comes or goes is taken for a
  // peer's.
  const auto count_peerless = [this] {
    return spec().library.empty() ? 0 : call<&LibraryServer::countPeerlessQps>();
  };
  const std::size_t peerless_before = count_peerless();
  harness::NodeResourceCounts usage = call<&NodeRuntime::countResources>();
  usage.peerless_qps = std::max(peerless_before, count_peerless());
  if (options().log_level.value_or(LogLevel::kError) <= LogLevel::kInfo && running() &&
      history().now() >= next_resource_log_) {
    next_resource_log_ = history().now() + kResourceLogInterval;
    onLog(LogLevel::kInfo, fmt::format("holds {} KiB of heap, {} descriptors and {} QPs",
                                       usage.heap_bytes >> 10, usage.open_files, usage.qps));
  }
  return usage;
}

void LiveNode::wakeExtraCallers(Duration interval) {
  if (hasExtraCallers() && running())
    shared_.rpc.post<&EngineServer::wakeExtraCallers>(index(), interval);
}

std::string LiveNode::unfinishedExtraCall() {
  return hasExtraCallers() ? call<&EngineServer::unfinishedExtraCall>() : "";
}

harness::NodeResourceCounts LiveNode::finish() {
  saveHits();
  const harness::NodeResourceCounts leaked = call<&NodeRuntime::countLeakedResources>();
  // A second engine would meet the faults, so it has to wait until those have ended.
  if (!spec().library.empty() && history().now() > history().healTime() && !history().closed()) {
    if (const std::size_t count = call<&LibraryServer::countDescriptorsLostPerEngine>()) {
      history().publish(
          &RunObserver::onLeak, index(),
          fmt::format("descriptors were still open, and a second engine left {} more", count));
    }
  }
  if (alive_) endProcess(ProcessEndMode::kExit, 0);
  callbacks_ = {};
  return leaked;
}

void LiveNode::onLibraryStarted(const Status& status, const std::string& segment_name) {
  if (!running()) return;
  if (status.ok()) {
    const bool renamed =
        std::exchange(shared_.segment_names[index()], segment_name) != segment_name;
    if (std::exchange(library_has_started_, true) && renamed)
      history().publish(&RunObserver::onNodeRenamed, index());
    return;
  }
  const bool in_fault = faultActiveSince(history(), history().now());
  if (in_fault || !spec().capabilities.accepts_every_correct_call) {
    return abortRunIf(fmt::format("{}'s library did not start{}: {}", spec().name,
                                  in_fault ? " during a fault" : "", status.message()));
  }
  onCallFailed("starting the library", status);
  history().close();  // Any further violation would only be a consequence of this one.
}

void LiveNode::abortRunIf(const std::string& reason) {
  if (reason.empty()) return;
  shared_.rpc.abortRun(reason);
  if (alive_) endProcess(ProcessEndMode::kKill, std::nullopt);
}

void LiveNode::checkLibrary() {
  abortRunIf(call<&LibraryServer::checkListeners>());
  const ActiveLibraryCall oldest = call<&LibraryServer::oldestCall>();
  const Duration timeout = oldest.function == MooncakeCApi().destroy.name
                               ? shutdownCallTimeout(history().scenario(), index())
                               : callTimeout(history().scenario(), index());
  if (!hang_detector_.hasHung(history(), oldest.number, timeout)) return;
  history().publish(&RunObserver::onCallHung, index(), oldest.function, timeout);
  history().close();
  endProcess(ProcessEndMode::kHung, std::nullopt);
}

// The run's clock stood still while the harness waited, so an active fault could not end. The call
// then does not count as hung.
void LiveNode::reportHungCall() {
  if (faultActiveSince(history(), history().now())) {
    return shared_.rpc.abortRun(
        fmt::format("{}'s {} blocked during a fault, and the harness must wait for that call",
                    spec().name, blocking_function_));
  }
  history().publish(&RunObserver::onCallHung, index(), blocking_function_,
                    shared_.options.hang_timeout);
  history().close();
}

void LiveNode::handleNodeLost() {
  const bool hung = shared_.rpc.abortReason().empty() && !shared_.rpc.hasExited(index());
  endProcess(hung                             ? ProcessEndMode::kHung
             : shared_.rpc.hasExited(index()) ? ProcessEndMode::kExit
                                              : ProcessEndMode::kKill,
             std::nullopt);
}

void LiveNode::endProcess(ProcessEndMode mode, std::optional<int> expected_status) {
  alive_ = frozen_ = false;
  const NodeExitReport exit_report = shared_.rpc.endProcess(index(), mode);
  hooked_transports_ = 0;
  sockets_hooked_ = false;
  heartbeat_timer_.reset();
  deferred_calls_.clear();
  if (!exit_report.output.empty()) {
    shared_.output = harness::truncateMiddle(
        fmt::format("{}node {}:\n{}", shared_.output, spec().name, exit_report.output));
  }

  if (exit_report.status == W_EXITCODE(kSetupFailedStatus, 0)) {
    return shared_.rpc.abortRun(
        fmt::format("{} could not be set up: {}", spec().name, text::trim(exit_report.output)));
  }

  const std::string summary(harness::sanitizerSummary(exit_report.output));
  const auto exited = [&](int status) {
    return expected_status == 0 && exit_report.status == W_EXITCODE(status, 0);
  };
  if (exited(harness::kLeakedStatus))
    return history().publish(&RunObserver::onLeak, index(), summary);
  if (exited(kFdLeakStatus)) {
    return history().publish(&RunObserver::onLeak, index(), "descriptors were still open");
  }

  std::string cause = summary;
  if (exit_report.mode == ProcessEndMode::kHung && cause.empty()) {
    if (!blocking_function_.empty()) return reportHungCall();
    cause = "it hung, and gave no answer for " + text::formatDuration(shared_.options.hang_timeout);
  }
  if (cause.empty() && exit_report.status == expected_status) {
    cause = harness::firstCrashLine(exit_report.output);
    if (cause.empty()) return;
  }
  if (cause.empty()) cause = harness::describeExit(exit_report.status);
  history().publish(&RunObserver::onNodeDied, index(), cause);
  // From now on the node's calls return made-up values, which must not be checked.
  history().close();
}

void LiveNode::onEvent(Event event, const std::string& peer, const std::string& detail) {
  const auto& names = shared_.segment_names;
  const auto named = std::ranges::find(names, peer);
  const std::string node_name =
      named == names.end() ? peer
                           : harness::segmentNameOf(history().scenario(), named - names.begin());
  event.peer = node_name;
  event.detail = detail;
  observer_(event);
}

void LiveNode::onLog(LogLevel level, const std::string& line) { process()->log(level, line); }

void LiveNode::onMisuse(const std::string& what) {
  history().publish(&RunObserver::onDeviceMisuse, index(), what);
}

void LiveNode::onCallback(CallbackId id, const Status& status, SegmentID segment) {
  if (const auto pending = callbacks_.pending.extract(id)) {
    pending.mapped()(status, segment);
  } else {
    // No call has the id 0, so this counts as a second callback.
    history().publish(&RunObserver::onCallback, 0);
  }
}

void LiveNode::onProgress(BatchID batch) {
  const auto on_progress = callbacks_.on_progress.find(batch);
  if (on_progress != callbacks_.on_progress.end()) on_progress->second();
}

void LiveNode::onCallFailed(const std::string& function, const Status& why) {
  history().publish(&RunObserver::onCallFailed, index(), function, why);
}

void LiveNode::onSubmitFailed(const Status& why) {
  if (why.code() == Status::Code::kTooManyRequests) {
    return shared_.rpc.abortRun(
        fmt::format("a full queue refused one of {}'s threads; lower batch or inflight, or raise "
                    "max_pending_tasks",
                    spec().name));
  }
  history().publish(&RunObserver::onCallFailed, index(), "submitTransfer", why);
  history().close();
}

}  // namespace moonquake::live
