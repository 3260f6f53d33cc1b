// A scenario's nodes, in the simulator's machine room.
#pragma once

#include "harness/actions/cluster.h"
#include "harness/actions/strays.h"
#include "harness/run/sim_node.h"
#include "harness/workload/workload.h"

#include <deque>
#include <functional>
#include <map>
#include <string>

namespace moonquake::harness {

class SimCluster : public Cluster {
 public:
  SimCluster(sim::Room& room, History& history, Workload& workload, const RunOptions& options);

  std::deque<SimNode>& nodes() { return nodes_; }

  void at(TimePoint when, Closure action) override {
    room_.scheduler().at(when, sim::Priority::kFault, std::move(action));
  }

  sim::RuleId addRule(sim::Rule rule) override { return room_.rules().add(std::move(rule)); }
  std::uint64_t removeRule(sim::RuleId rule) override;
  std::size_t resetStreams(const sim::Rule& where) override;
  std::size_t sendStrays(NodeIndex node, std::optional<sim::Traffic> only,
                         const std::string& fragment) override;

  void takeDown(NodeIndex node, Exit how) override { nodes_[node].takeDown(how); }
  void bringUp(NodeIndex node) override { nodes_[node].bringUp(); }
  void freeze(NodeIndex node) override { nodes_[node].freeze(); }
  void thaw(NodeIndex node) override { nodes_[node].thaw(); }
  void withholdMemory(NodeIndex node, bool withhold) override {
    workload_.member(node).withhold(withhold);
  }

  Seams& seams(NodeIndex node) override { return nodes_[node].seams(); }
  Hardware* hardware(NodeIndex node) override { return nodes_[node].hardware(); }
  FaultVerbs* verbs(NodeIndex node) override { return nodes_[node].verbs(); }
  App* app(NodeIndex node) override { return nodes_[node].app(); }

  std::optional<NodeIndex> ownerOf(const ibv_gid& gid) const override;
  std::optional<NodeIndex> targetOf(NodeIndex node, const Request& request) const override {
    return workload_.targetOf(node, request);
  }

 private:
  void observe(NodeIndex node, const Event& event);

  sim::Room& room_;
  History& history_;
  Workload& workload_;
  const RunOptions& options_;
  std::map<std::string, NodeIndex, std::less<>> by_segment_name_;
  std::map<SoftGid, NodeIndex> by_gid_;
  std::deque<SimNode> nodes_;
  std::shared_ptr<sim::Process> stranger_;  ///< Made when it is first needed.
  std::optional<Strays> strays_;
};

}  // namespace moonquake::harness
