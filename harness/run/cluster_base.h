// What a run takes place on: a scenario's nodes and their networks, simulated or live. This is the
// part that is the same for both.
#pragma once

#include <moonquake/internal/soft_wire.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness/actions/cluster.h"
#include "harness/checkers/path_availability.h"
#include "harness/run/cluster_node.h"

namespace moonquake::harness {

class Stage : public Cluster {
 public:
  using Parts = Node::Parts;

  const std::vector<Node*>& nodes() const { return nodes_; }

  /// As `sim::Scheduler::step`, for the run's clock. Also false once the history is closed.
  virtual bool step(TimePoint limit) = 0;
  /// Fills in what only it knows of the run.
  virtual void report(reports::Run& run) const = 0;

  void at(TimePoint when, Closure action) override {
    parts_.room.scheduler().at(when, sim::Priority::kFault, std::move(action));
  }

  void takeDown(NodeIndex node, Exit how) override { nodes_[node]->takeDown(how); }
  void bringUp(NodeIndex node) override { nodes_[node]->bringUp(); }
  void freeze(NodeIndex node) override { nodes_[node]->freeze(); }
  void thaw(NodeIndex node) override { nodes_[node]->thaw(); }
  void withholdMemory(NodeIndex node, bool withhold) override {
    parts_.workload.member(node).withhold(withhold);
  }

  Seams& seams(NodeIndex node) override { return nodes_[node]->seams(); }
  Hardware* hardware(NodeIndex node) override { return nodes_[node]->hardware(); }
  std::size_t tearDownQps(NodeIndex node, QpTeardown how, const QpChoice& chosen) override {
    return nodes_[node]->tearDownQps(how, chosen);
  }
  void releaseCompletions(NodeIndex node) override { nodes_[node]->releaseCompletions(); }
  App* app(NodeIndex node) override { return nodes_[node]->app(); }

  bool hadTraffic(const Spell& spell) const override;
  std::optional<NodeIndex> ownerOf(const ibv_gid& gid) const override;
  std::optional<NodeIndex> targetOf(NodeIndex node, const Request& request) const override {
    return parts_.workload.targetOf(node, request);
  }

 protected:
  explicit Stage(const Parts& parts);

  const Parts& parts() const { return parts_; }
  /// Each of the scenario's, in order.
  void add(Node& node) { nodes_.push_back(&node); }
  /// Puts the events of that node's engine into the history.
  Observer observer(NodeIndex node) {
    return [this, node](const Event& event) { observe(node, event); };
  }

 private:
  void observe(NodeIndex node, const Event& event);

  Parts parts_;
  Paths paths_{parts_.history};
  std::map<std::string, NodeIndex, std::less<>> by_segment_name_;
  std::map<SoftGid, NodeIndex> by_gid_;
  std::vector<Node*> nodes_;
};

}  // namespace moonquake::harness
