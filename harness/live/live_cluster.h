// A scenario's nodes as processes, and the run's clock as real time.
//
// The clock moves only while the nodes get the processor: every few milliseconds each is asked to
// give all of its threads a turn, and the clock waits for the answers. So time in which the machine
// starves a node counts against no promise, just as time in which a fault has frozen it.
#pragma once

#include <deque>
#include <map>

#include "harness/live/live_node.h"
#include "harness/live/metadata_store_process.h"
#include "harness/live/real_time_pacer.h"
#include "harness/netns/namespace_network.h"
#include "harness/run/cluster_base.h"

namespace moonquake::live {

class LiveCluster final : public harness::Stage {
 public:
  static constexpr Duration kRollCallEvery = std::chrono::milliseconds(10);

  /// `namespaces` may be null.
  LiveCluster(const Parts& parts, const LiveOptions& options, Switchboard& board, Pace& pace,
              netns::Network* namespaces);

  bool step(TimePoint limit) override;
  void report(reports::Run& run) const override;

  sim::RuleId addRule(sim::Rule rule) override;
  std::uint64_t removeRule(sim::RuleId id) override;
  std::size_t resetStreams(const sim::Rule& where) override;
  std::size_t sendStrays(NodeIndex node, std::optional<sim::Traffic> only,
                         const std::string& fragment) override {
    return nodes_[node].call<&Network::sendStrays>(only, fragment);
  }
  void takeStoreDown(bool wipe) override { store_->leave(wipe); }
  void bringStoreUp() override { store_->comeBack(); }

 private:
  Boot commonBoot(const LiveOptions& options, Switchboard& board) const;
  void goByAddresses();
  void callRoll(TimePoint now);
  bool kernelCan(netns::Fault::Effect effect);
  /// The rule's part on streams, if that is for the kernel to do.
  std::optional<netns::Fault> kernelsPart(const sim::Rule& rule);

  Pace& pace_;
  netns::Network* namespaces_;
  std::optional<StoreProcess> store_;
  LiveNode::Commons commons_;
  std::deque<LiveNode> nodes_;
  TimePoint next_roll_call_{};
  sim::RuleId rules_added_ = 0;
  std::map<sim::RuleId, netns::Network::FaultId> kernel_faults_;
  std::map<netns::Fault::Effect, bool> kernel_can_;
};

}  // namespace moonquake::live
