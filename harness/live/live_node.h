// The harness's proxy for a node whose engine runs in a process of its own.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/util/wait_timer.h"
#include "harness/live/hang_detector.h"
#include "harness/live/node_rpc_client.h"
#include "harness/live/pending_callbacks.h"
#include "harness/live/slot_address_map.h"
#include "harness/run/cluster_node.h"
#include "harness/run/fault_agent_client.h"

namespace moonquake::live {

inline GpuKind gpuKind(const LiveOptions& options) {
  return options.soft_gpu ? GpuKind::kSoft : GpuKind::kReal;
}

/// Where a node's served slots lie, if they are not on a GPU. Shared memory can serve only what an
/// engine has allocated, and a file segment needs a file.
enum class SlotPlacement : std::uint8_t { kHarness, kEngine, kFile };

class LiveNode final : public harness::ClusterNode,
                       private NodeUpcallHandler,
                       private harness::FaultAgentChannel {
 public:
  /// The state that all nodes of a run share.
  struct SharedState {
    NodeRpcClient& rpc;
    const LiveOptions& options;
    LiveNodeConfig node_config;  ///< It lacks the fields that differ between nodes.
    /// The active rules, as they are sent to the nodes.
    std::map<RuleId, FaultRule> rules;
    std::string output;  ///< What the nodes' processes have printed.
    /// Each node's segment name, by index. It is set only if some engine lacks `uses_env` and
    /// so knows no node names. All nodes are then named by their addresses.
    std::vector<std::string> segment_names;
    /// It is prepended to each node's `auth_token`, so that tokens which were equal stay equal.
    std::string secret;
    /// The hits on each active rule that nodes had counted before they were frozen or ended.
    std::map<RuleId, std::uint64_t> hits{};
  };

  LiveNode(const Context& context, NodeIndex index, Observer observer, SharedState& shared);
  ~LiveNode() override;

  /// Whether the node has a process that is not frozen.
  bool running() const { return alive_ && !frozen_; }

  /// Calls a method in the node's process. Returns an empty value if the node is not `running`, or
  /// if it dies or hangs during the call.
  template <auto Method, typename... Args>
  rpc::ResultOf<Method> call(const Args&... args) {
    const auto reply =
        roundTrip(NodeRpcMethods::makeFrame<Method>(rpc::Frame::Kind::kCall, args...));
    return reply ? rpc::decode<rpc::ResultOf<Method>>(*reply) : rpc::ResultOf<Method>();
  }
  /// Works like `call`, but a call to a frozen node is made when it thaws.
  template <auto Method, typename... Args>
  rpc::ResultOf<Method> callOrDefer(const Args&... args) {
    if (frozen_)
      deferred_calls_.push_back(
          NodeRpcMethods::makeFrame<Method>(rpc::Frame::Kind::kCall, args...));
    return call<Method>(args...);
  }

  /// The cluster calls this between steps. It detects the process's death, and tells the node which
  /// operations are now hooked.
  void poll();
  /// The rule must be in the shared state.
  void addRule(RuleId id);

  /// Asks the node to acknowledge once each of its threads has run.
  void sendHeartbeat();
  /// Whether the last heartbeat has been acknowledged. A node that takes too long is ended as hung.
  bool heartbeatAcked();

  harness::NicFaultInjector* nicInjector() override { return agent_.nicInjector(); }
  std::size_t tearDownQps(QpTeardown how, const harness::QpFilter& filter) override {
    return agent_.tearDownQps(how, filter);
  }
  void releaseCompletions() override { agent_.releaseCompletions(); }

  bool hasExtraCallers() const { return spec().extra_callers > 0 && spec().library.empty(); }
  /// The next such call comes after `interval`.
  void wakeExtraCallers(Duration interval);
  std::string unfinishedExtraCall() override;

  PendingCallbacks& callbacks() { return callbacks_; }
  bool mapsPeerSlots() const { return shared_.options.launchers.empty(); }
  SlotAddressMap& addressMap() { return address_map_; }

  template <auto Method, typename... Args>
  void callHost(const Args&... args) {
    shared_.rpc.callHost<Method>(index(), args...);
  }
  SlotPlacement slotPlacement() const;
  /// The path of the slots' file, for `SlotPlacement::kFile`.
  std::string filePath() const { return filePathOf(index()); }

  // The members from here to the end of this section are for LibraryEngine.
  const harness::EngineCapabilities& capabilities() const { return spec().capabilities; }
  bool usesRdma() const {
    return harness::NodeSettings(history().scenario(), index()).rdma_nics > 0;
  }
  void onLibraryStarted(const Status& status, const std::string& segment_name);
  std::string segmentNameOfTarget(const harness::TaskRecord& task) const {
    return segmentNameOf(history().pairOf(task.flow_pair).to);
  }
  /// Aborts the run and kills the process, unless `reason` is empty.
  void abortRunIf(const std::string& reason);
  /// Names the library function in which the next call will block, or "" for none.
  void setBlockingFunction(std::string_view function) { blocking_function_ = function; }
  void emit(const Event& event, const std::string& peer) { onEvent(event, peer, ""); }
  using ClusterNode::note;

 private:
  void start(harness::AppOptions& app_options) override;
  void signal(Signal signal) override;
  std::optional<harness::NodeResourceCounts> resources() override;
  harness::NodeResourceCounts finish() override;

  std::string segmentNameOf(NodeIndex node) const;
  std::string filePathOf(NodeIndex node) const;

  std::optional<std::string> roundTrip(const rpc::Frame& frame);
  /// Returns how to start the library, with the placeholders expanded.
  harness::LibraryStart libraryStart() const;
  void placeSlotsOnGpu();
  FaultRule withOwnRandom(FaultRule rule) const;
  void saveHits();
  void checkLibrary();
  void handleNodeLost();
  void reportHungCall();
  void endProcess(ProcessEndMode mode, std::optional<int> expected_status);

  void onEvent(Event event, const std::string& peer, const std::string& detail) override;
  void onLog(LogLevel level, const std::string& line) override;
  void onMisuse(const std::string& what) override;
  void onHeartbeatAck() override { heartbeat_timer_.reset(); }
  void onCallback(CallbackId id, const Status& status, SegmentID segment) override;
  void onProgress(BatchID batch) override;
  void onSubmitFailed(const Status& why) override;
  void onCallFailed(const std::string& function, const Status& why) override;
  void onNicUse(faultproxy::NicUse use) override {
    history().publish(&harness::RunObserver::onNicUse, index(), use);
  }

  bool failInstall(TransportType type) override {
    return faultHooks().transport(type)->failInstall();
  }
  std::optional<std::size_t> refuseSubmit(TransportType type,
                                          const std::vector<Request>& requests) override {
    return faultHooks().transport(type)->refuseSubmit(address_map_.toLogical(requests));
  }
  Duration delaySubmit(TransportType type, const std::vector<Request>& requests) override {
    return faultHooks().transport(type)->delaySubmit(address_map_.toLogical(requests));
  }
  TransferStatusEnum corruptStatus(TransportType type, const Request& request,
                                   TransferStatusEnum actual) override {
    return faultHooks().transport(type)->corruptStatus(address_map_.toLogical(request), actual);
  }
  int failSocketCall(const std::string& name, Purpose purpose) override {
    return faultHooks().streams().failCall(name, purpose);
  }

  void callAgents(const rpc::Frame& frame) override;
  std::size_t sumOverAgents(const rpc::Frame& frame) override;

  SharedState& shared_;
  Observer observer_;
  harness::FaultAgentClient agent_;
  TimePoint next_resource_log_{};
  std::uint64_t incarnations_ = 0;
  bool library_has_started_ = false;  ///< It has in some incarnation.

  // The members below belong to the current incarnation.
  bool alive_ = false;
  bool frozen_ = false;
  TransportMask hooked_transports_ = 0;
  bool sockets_hooked_ = false;
  std::optional<SuspendTolerantStopwatch>
      heartbeat_timer_;  ///< It runs while a heartbeat is unacknowledged.
  std::vector<rpc::Frame> deferred_calls_;
  PendingCallbacks callbacks_;
  HangDetector hang_detector_;
  std::string blocking_function_;
  SlotAddressMap address_map_;
};

}  // namespace moonquake::live
