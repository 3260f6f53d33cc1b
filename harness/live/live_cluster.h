// Runs a scenario's nodes as processes, and ties the run's clock to real time.
//
// The clock advances only while the nodes get CPU time. Every few milliseconds each node is sent a
// heartbeat, which it acknowledges once all of its threads have run, and the clock waits for that.
// So time in which the machine starves a node counts against no promise, just like time in which a
// fault has frozen it. In lockstep "real time" is virtual and starves no node, so the heartbeat is
// rare, and serves only to find a node that has hung.
#pragma once

#include <deque>
#include <map>

#include "harness/live/live_node.h"
#include "harness/live/metadata_store_process.h"
#include "harness/live/real_time_pacer.h"
#include "harness/netns/namespace_network.h"
#include "harness/run/cluster_base.h"
#include "harness/workload/arena.h"

namespace moonquake::live {

class LiveCluster final : public harness::ClusterBase {
 public:
  static constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(10);
  static constexpr Duration kLockstepHeartbeatInterval = std::chrono::milliseconds(100);

  /// `namespaces` may be null.
  LiveCluster(const Context& context, harness::RunMode mode, const LiveOptions& options,
              NodeRpcClient& rpc, RealTimePacer& pacer, netns::NamespaceNetwork* namespaces);

  bool step(TimePoint limit) override;
  void report(reports::RunResult& run) const override;

  RuleId addRule(FaultRule rule) override;
  std::uint64_t removeRule(RuleId id) override;
  std::size_t resetStreams(const FaultRule& where) override;
  std::size_t sendStrayClients(NodeIndex node, TrafficKinds only,
                               const std::string& fragment) override {
    return nodes_[node].call<&NodeStreams::sendStrayClients>(only, fragment);
  }
  void takeStoreDown(bool wipe) override { store_->takeDown(wipe); }
  void bringStoreUp() override { store_->bringUp(); }

 private:
  bool dropsArpPacket(const NetworkPath& path) override;
  LiveNodeConfig commonNodeConfig(const LiveOptions& options, NodeRpcClient& rpc) const;
  void nameNodesByAddress();
  void startStore();
  void wakeExtraCallersAt(TimePoint time);
  void sendHeartbeats(TimePoint now);
  void printSharedLog() const;
  bool kernelSupports(RuleEffect effect);
  /// Whether the router of the namespaces, and not the nodes, applies the rule to streams.
  bool routerApplies(const FaultRule& rule);

  const bool in_lockstep_;
  RealTimePacer& pacer_;
  netns::NamespaceNetwork* namespaces_;
  std::optional<MetadataStoreProcess> store_;
  /// In lockstep it is mapped even if nothing reads the log, so that no address depends on that.
  harness::Arena log_memory_;
  LiveNode::SharedState shared_;
  std::deque<LiveNode> nodes_;
  TimePoint next_heartbeat_{};
  RuleId rules_added_ = 0;
  std::map<RuleId, SharedCounters> counters_;
  std::map<RuleId, RuleId> router_rules_;  ///< The values are the router's own ids.
  std::map<RuleEffect, bool> kernel_supports_;
};

}  // namespace moonquake::live
