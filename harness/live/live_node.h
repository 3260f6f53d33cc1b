// A node whose engine is in a process of its own, as the harness sees it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/actions/nic_fault_injector.h"
#include "harness/live/hang_detector.h"
#include "harness/live/node_rpc_client.h"
#include "harness/live/pending_callbacks.h"
#include "harness/live/slot_address_map.h"
#include "harness/live/wait_timer.h"
#include "harness/run/cluster_node.h"

namespace moonquake::live {

inline GpuKind gpuKind(const LiveOptions& options) {
  return options.soft_gpu ? GpuKind::kSoft : GpuKind::kReal;
}

/// Where a node's served slots lie, if not on a GPU. Shared memory serves only what an engine has
/// allocated, and a file segment is a file.
enum class Lodging : std::uint8_t { kHarness, kEngine, kFile };

class LiveNode final : public harness::Node, private NodeListener, private harness::NicLevers {
 public:
  /// What a run's nodes have in common.
  struct Commons {
    Switchboard& board;
    const LiveOptions& options;
    Boot boot;                               ///< Less what is each node's own.
    std::map<sim::RuleId, sim::Rule> rules;  ///< Those in force, as the nodes are given them.
    std::string output;                      ///< What their processes have printed.
    /// If any runs a library, which knows no node's name, each goes by its address. By node.
    std::vector<std::string> segment_names;
    /// Goes before each node's `auth_token`, so that tokens which were equal stay equal.
    std::string secret;
    /// Of the rules in force, what nodes counted before they were frozen or ended.
    std::map<sim::RuleId, std::uint64_t> hits{};
  };

  LiveNode(const Parts& parts, NodeIndex index, Observer observer, Commons& commons);
  ~LiveNode() override;

  /// It has a process, which is not frozen.
  bool running() const { return alive_ && !stopped_; }

  /// An empty value unless the node is `running`, or if this turns out to be its end.
  template <auto Method, typename... Args>
  ResultOf<Method> call(const Args&... args) {
    if (!running()) return {};
    auto result = commons_.board.call<Method>(index(), args...);
    if (result) return std::move(*result);
    lose();
    return {};
  }
  /// The same, but a frozen node is called when it thaws.
  template <auto Method, typename... Args>
  ResultOf<Method> order(const Args&... args) {
    if (alive_ && stopped_) deferred_.emplace_back([this, args...] { call<Method>(args...); });
    return call<Method>(args...);
  }

  /// Between two things that the run does: notices its death, and tells it of new hooks.
  void look();
  /// Asks it to catch up, and to say when it has.
  void callRoll();
  /// Whether it has. One that takes too long has hung.
  bool answeredRoll();

  harness::Hardware* hardware() override { return hardware_.nics() > 0 ? &hardware_ : nullptr; }
  std::size_t tearDownQps(QpTeardown how, const harness::QpChoice& chosen) override;
  void releaseCompletions() override { order<&Rig::releaseCompletions>(); }

  Callbacks& callbacks() { return callbacks_; }
  bool mapsPeers() const { return commons_.options.launchers.empty(); }
  DeviceAddresses& addresses() { return addresses_; }

  template <auto Method, typename... Args>
  void onHost(const Args&... args) {
    commons_.board.host<Method>(index(), args...);
  }
  Lodging lodging() const;
  /// For `Lodging::kFile`.
  std::string filePath() const { return filePathOf(index()); }

  // For a library.
  bool usesRdma() const { return harness::Tuning(history().scenario(), index()).rdma_nics > 0; }
  void hasStarted(const Status& status, const std::string& segment_name);
  std::string segmentNameOfTarget(const harness::Task& task) const {
    return segmentNameOf(history().pairOf(task.lane).to);
  }
  /// Unless that is "", the run cannot go on, and the process is killed.
  void giveUpFor(const std::string& reason);
  /// The function that the next call waits for, or "".
  void waitsFor(std::string_view function) { waits_for_ = function; }
  void emit(const Event& event, const std::string& peer) { emitted(event, peer, ""); }
  using Node::note;

 private:
  void start(harness::Platform& platform) override;
  void signal(Signal signal) override;
  std::optional<harness::Holdings> holdings() override;
  harness::Holdings finish() override;

  std::string segmentNameOf(NodeIndex node) const;
  std::string filePathOf(NodeIndex node) const;

  void placeSlotsOnGpu();
  void saveHits();
  void watchLibrary();
  void lose();
  void blameCall();
  void end(Ending ending, std::optional<int> expected_status);

  void emitted(Event event, const std::string& peer, const std::string& detail) override;
  void logged(LogLevel level, const std::string& line) override;
  void misused(const std::string& what) override;
  void caughtUp() override { roll_.reset(); }
  void calledBack(CallId call, const Status& status, SegmentID segment) override;
  void progressed(BatchID batch) override;
  void refused(const Status& why) override;
  void failed(const std::string& function, const Status& why) override;

  bool failInstall(TransportType type) override { return seams().transport(type)->failInstall(); }
  std::optional<std::size_t> refuseSubmit(TransportType type,
                                          const std::vector<Request>& requests) override {
    return seams().transport(type)->refuseSubmit(addresses_.named(requests));
  }
  Duration delaySubmit(TransportType type, const std::vector<Request>& requests) override {
    return seams().transport(type)->delaySubmit(addresses_.named(requests));
  }
  TransferStatusEnum corruptStatus(TransportType type, const Request& request,
                                   TransferStatusEnum actual) override {
    return seams().transport(type)->corruptStatus(addresses_.named(request), actual);
  }
  int failCall(VerbsCall call, const VerbsSite& site) override {
    return seams().verbs()->failCall(call, site);
  }
  ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) override {
    return seams().verbs()->failWork(work, site);
  }
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) override {
    return seams().verbs()->flipBit(work, site);
  }
  bool holdCompletion(const VerbsSite& site) override {
    return seams().verbs()->holdCompletion(site);
  }
  bool choosesQp(const VerbsSite& site) override { return qp_choice_(site); }

  void setPortUp(std::size_t nic, bool up, bool silent) override {
    order<&Rig::setPortUp>(nic, up, silent);
  }
  void setFailed(std::size_t nic, bool failed) override { order<&Rig::setFailed>(nic, failed); }
  void changeGid(std::size_t nic, const SoftGid& gid) override { order<&Rig::changeGid>(nic, gid); }
  std::size_t overrunCqs(std::size_t nic) override { return call<&Rig::overrunCqs>(nic); }

  Commons& commons_;
  Observer observer_;
  harness::Hardware hardware_;
  harness::QpChoice qp_choice_;
  TimePoint next_log_{};

  // Of the present life.
  bool alive_ = false;
  bool stopped_ = false;
  Hooked hooked_;
  std::optional<Patience> roll_;  ///< While it owes an answer.
  std::vector<Closure> deferred_;
  Callbacks callbacks_;
  HangWatch hang_watch_;
  std::string waits_for_;
  DeviceAddresses addresses_;
};

}  // namespace moonquake::live
