// The command's processes as one node, on which a scenario's fault actions work.
#pragma once

#include <map>

#include "harness/actions/cluster.h"
#include "harness/actions/nic_fault_injector.h"
#include "harness/exec/supervised_processes.h"
#include "harness/sim/event_scheduler.h"

namespace moonquake::exec {

class ProgramCluster final : public harness::Cluster, harness::NicLevers {
 public:
  using NodeIndex = harness::NodeIndex;

  ProgramCluster(Guests& guests, Child& child, sim::Scheduler& scheduler, std::size_t nics);

  /// Puts the faults in force on a new process.
  void admit(Guest& guest);
  void setInterest(preload::Interest interest);
  void noteHits(const Guest& guest, const preload::LinkHits& hits);
  preload::Answer decide(const preload::Question& question);
  bool hasHooks() const { return !seams_.verbs()->hooks.empty(); }

  void at(TimePoint when, Closure action) override;
  sim::RuleId addRule(sim::Rule rule) override;
  std::uint64_t removeRule(sim::RuleId rule) override;
  harness::Seams& seams(NodeIndex /*node*/) override { return seams_; }
  harness::Hardware* hardware(NodeIndex /*node*/) override { return &hardware_; }
  std::size_t tearDownQps(NodeIndex node, QpTeardown how, const harness::QpChoice& chosen) override;
  void releaseCompletions(NodeIndex node) override;

  // A plan leaves out the faults that would call these.
  std::size_t resetStreams(const sim::Rule& /*where*/) override { return 0; }
  std::size_t sendStrays(NodeIndex /*node*/, std::optional<sim::Traffic> /*only*/,
                         const std::string& /*fragment*/) override {
    return 0;
  }
  void takeDown(NodeIndex /*node*/, harness::Exit /*how*/) override {}
  void bringUp(NodeIndex /*node*/) override {}
  void freeze(NodeIndex /*node*/) override {}
  void thaw(NodeIndex /*node*/) override {}
  void withholdMemory(NodeIndex /*node*/, bool /*withhold*/) override {}
  void takeStoreDown(bool /*wipe*/) override {}
  void bringStoreUp() override {}
  harness::App* app(NodeIndex /*node*/) override { return nullptr; }
  std::optional<NodeIndex> ownerOf(const ibv_gid& /*gid*/) const override { return {}; }
  std::optional<NodeIndex> targetOf(NodeIndex /*node*/, const Request& /*request*/) const override {
    return {};
  }

 private:
  struct OnLinks {
    preload::AddLinkFault fault;
    std::map<std::uint64_t, std::uint64_t> hits{};  ///< By guest.
  };

  void setPortUp(std::size_t nic, bool up, bool silent) override;
  void setFailed(std::size_t nic, bool failed) override;
  void changeGid(std::size_t nic, const SoftGid& gid) override;
  std::size_t overrunCqs(std::size_t nic) override;

  /// Sums their answers.
  std::uint64_t orderAll(const preload::Order& order);

  Guests& guests_;
  Child& child_;
  sim::Scheduler& scheduler_;
  harness::Seams seams_;
  harness::Hardware hardware_;
  preload::Interest interest_;
  std::map<sim::RuleId, OnLinks> rules_;
  sim::RuleId rules_added_ = 0;
  Guest* newcomer_ = nullptr;  ///< While it is being admitted, orders go to it alone.
};

}  // namespace moonquake::exec
