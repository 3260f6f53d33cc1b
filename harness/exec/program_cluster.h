// Presents the command's processes as a cluster of one node, so that a scenario's fault actions
// work on them.
#pragma once

#include <map>

#include "harness/actions/cluster.h"
#include "harness/actions/nic_fault_injector.h"
#include "harness/exec/supervised_processes.h"
#include "harness/sim/event_scheduler.h"

namespace moonquake::exec {

class ProgramCluster final : public harness::Cluster, harness::SoftDeviceControl {
 public:
  using NodeIndex = harness::NodeIndex;

  ProgramCluster(SupervisedProcesses& processes, CommandProcess& child,
                 sim::EventScheduler& scheduler, std::size_t nics);

  /// Applies the active faults to a new process.
  void sendActiveFaults(SupervisedProcess& process);
  void setSubscription(preload::FaultSubscription subscription);
  void recordHits(const SupervisedProcess& process, const preload::LinkHitsReport& hits);
  preload::ExecReply answerQuery(const preload::FaultQuery& query);
  bool hasHooks() const { return !fault_hooks_.verbs()->hooks.empty(); }

  void at(TimePoint when, Closure action) override;
  sim::RuleId addRule(sim::FaultRule rule) override;
  std::uint64_t removeRule(sim::RuleId rule) override;
  harness::NodeFaultHooks& faultHooks(NodeIndex /*node*/) override { return fault_hooks_; }
  harness::NicFaultInjector* nicInjector(NodeIndex /*node*/) override { return &nic_injector_; }
  std::size_t tearDownQps(NodeIndex node, QpTeardown how, const harness::QpFilter& filter) override;
  void releaseCompletions(NodeIndex node) override;

  // A FaultPlan leaves out the faults that would call these.
  std::size_t resetStreams(const sim::FaultRule& /*where*/) override { return 0; }
  std::size_t sendStrayClients(NodeIndex /*node*/, std::optional<sim::TrafficKind> /*only*/,
                               const std::string& /*fragment*/) override {
    return 0;
  }
  void takeDown(NodeIndex /*node*/, harness::ExitMode /*how*/) override {}
  void bringUp(NodeIndex /*node*/) override {}
  void freeze(NodeIndex /*node*/) override {}
  void thaw(NodeIndex /*node*/) override {}
  void keepUnregistered(NodeIndex /*node*/, bool /*keep*/) override {}
  void takeStoreDown(bool /*wipe*/) override {}
  void bringStoreUp() override {}
  harness::WorkloadApp* app(NodeIndex /*node*/) override { return nullptr; }
  std::optional<NodeIndex> ownerOf(const ibv_gid& /*gid*/) const override { return {}; }
  std::optional<NodeIndex> targetOf(NodeIndex /*node*/, const Request& /*request*/) const override {
    return {};
  }

 private:
  struct InstalledLinkFault {
    preload::AddLinkFault fault;
    std::map<std::uint64_t, std::uint64_t> hits{};  ///< The key is the process's id.
  };

  void setPortUp(std::size_t nic, bool up, bool silent) override;
  void setFailed(std::size_t nic, bool failed) override;
  void changeGid(std::size_t nic, const SoftGid& gid) override;
  std::size_t overrunCqs(std::size_t nic) override;

  /// Sends the command to every process, and returns the sum of their replies.
  std::uint64_t broadcast(const preload::SupervisorCommand& command);

  SupervisedProcesses& processes_;
  CommandProcess& child_;
  sim::EventScheduler& scheduler_;
  harness::NodeFaultHooks fault_hooks_;
  harness::NicFaultInjector nic_injector_;
  preload::FaultSubscription subscription_;
  std::map<sim::RuleId, InstalledLinkFault> rules_;
  sim::RuleId rules_added_ = 0;
  /// During `sendActiveFaults`, commands go only to this process.
  SupervisedProcess* new_process_ = nullptr;
};

}  // namespace moonquake::exec
