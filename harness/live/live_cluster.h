// Runs a scenario's nodes as processes, and ties the run's clock to real time.
//
// The clock advances only while the nodes get CPU time. Every few milliseconds each node is sent a
// heartbeat, which it acknowledges once all of its threads have run, and the clock waits for that.
// So time in which the machine starves a node counts against no promise, just like time in which a
// fault has frozen it.
#pragma once

#include <deque>
#include <map>

#include "harness/live/live_node.h"
#include "harness/live/metadata_store_process.h"
#include "harness/live/real_time_pacer.h"
#include "harness/netns/namespace_network.h"
#include "harness/run/cluster_base.h"

namespace moonquake::live {

class LiveCluster final : public harness::ClusterBase {
 public:
  static constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(10);

  /// `namespaces` may be null.
  LiveCluster(const Context& context, const LiveOptions& options, NodeRpcClient& rpc,
              RealTimePacer& pacer, netns::NamespaceNetwork* namespaces);

  bool step(TimePoint limit) override;
  void report(reports::RunResult& run) const override;

  sim::RuleId addRule(sim::FaultRule rule) override;
  std::uint64_t removeRule(sim::RuleId id) override;
  std::size_t resetStreams(const sim::FaultRule& where) override;
  std::size_t sendStrayClients(NodeIndex node, std::optional<sim::TrafficKind> only,
                               const std::string& fragment) override {
    return nodes_[node].call<&NetworkFaultInjector::sendStrayClients>(only, fragment);
  }
  void takeStoreDown(bool wipe) override { store_->takeDown(wipe); }
  void bringStoreUp() override { store_->bringUp(); }

 private:
  LiveNodeConfig commonNodeConfig(const LiveOptions& options, NodeRpcClient& rpc) const;
  void nameNodesByAddress();
  void sendHeartbeats(TimePoint now);
  bool kernelSupports(netns::RouterFault::Effect effect);
  /// Returns the part of the rule that applies to TCP streams, if the kernel is to apply it.
  std::optional<netns::RouterFault> kernelFaultFor(const sim::FaultRule& rule);

  RealTimePacer& pacer_;
  netns::NamespaceNetwork* namespaces_;
  std::optional<MetadataStoreProcess> store_;
  LiveNode::SharedState shared_;
  std::deque<LiveNode> nodes_;
  TimePoint next_heartbeat_{};
  sim::RuleId rules_added_ = 0;
  std::map<sim::RuleId, netns::NamespaceNetwork::FaultId> kernel_faults_;
  std::map<netns::RouterFault::Effect, bool> kernel_supports_;
};

}  // namespace moonquake::live
