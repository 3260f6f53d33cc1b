// The lifecycle of one node of a run: it starts, freezes, shuts down, is killed and restarts.
//
// Its application always runs in a simulated process, on the run's clock. The derived class decides
// where its engine runs, and its destructor must kill the node.
#pragma once

#include <moonquake/events.h>

#include <memory>
#include <optional>
#include <string>

#include "harness/actions/cluster.h"
#include "harness/actions/hook_chains.h"
#include "harness/run/run.h"
#include "harness/sim/simulation.h"
#include "harness/workload/workload.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {

/// Returns the level as the setting `log_level` spells it.
std::string_view levelName(LogLevel level);

class ClusterNode {
 public:
  /// The objects that all nodes of a run share.
  struct Context {
    sim::Simulation& simulation;
    RunHistory& history;
    Workload& workload;
    const RunOptions& options;
  };

  virtual ~ClusterNode() = default;

  // These implement the methods of Cluster for this node.
  void takeDown(ExitMode how);
  void bringUp();
  void freeze();
  void thaw();
  NodeFaultHooks& faultHooks() { return fault_hooks_; }
  WorkloadApp* app() const;
  virtual NicFaultInjector* nicInjector() = 0;
  virtual std::size_t tearDownQps(QpTeardown how, const QpFilter& chosen) = 0;
  virtual void releaseCompletions() = 0;

  /// Returns the name of the oldest call that the node's `extra_callers` still wait for, or "".
  virtual std::string unfinishedExtraCall() { return ""; }
  bool hasProcess() const { return process_ != nullptr; }
  /// Publishes the resource counts of the node's process to the history, if it is running.
  void publishResources();

 protected:
  enum class Signal : std::uint8_t { kKill, kStop, kContinue };

  /// The node is down until its first `bringUp`.
  ClusterNode(const Context& context, NodeIndex index, sim::SimHostRdmaOptions host = {});

  /// Called when an incarnation starts. Prepares what the engine needs, and fills in how to start
  /// it.
  virtual void start(AppOptions& app_options) = 0;
  /// Forwards a signal that the simulated process has received to an engine that runs outside it.
  virtual void signal(Signal /*signal*/) {}
  /// Returns nullopt if the counts cannot be read now.
  virtual std::optional<NodeResourceCounts> resources() = 0;
  /// Called when an incarnation ends, after its engine has been destroyed. Returns the resources
  /// that it left behind.
  virtual NodeResourceCounts finish() = 0;

  NodeIndex index() const { return index_; }
  const NodeSpec& spec() const { return history().scenario().nodes[index_]; }
  RunHistory& history() const { return context_.history; }
  const RunOptions& options() const { return context_.options; }
  sim::SimHost& host() const { return host_; }
  const std::shared_ptr<sim::SimProcess>& process() const { return process_; }
  void note(std::string_view what);

 private:
  enum class ShutdownState : std::uint8_t { kNone, kSignalled, kInProgress };

  void updateState();
  void boot();
  void suspend();
  /// Publishes each outgoing flow pair's next batch as missed, if the application is not running
  /// when that batch is due.
  void watchForMissedBatches();
  void shutDown();
  void destroy();

  Context context_;
  NodeIndex index_;
  sim::SimHost& host_;
  NodeFaultHooks fault_hooks_;
  int down_depth_ = 1;
  int freeze_depth_ = 0;

  // These belong to the current incarnation.
  std::shared_ptr<sim::SimProcess> process_;
  std::unique_ptr<WorkloadApp> app_;
  ShutdownState shutdown_state_ = ShutdownState::kNone;
  sim::Alarm exit_alarm_;
};

}  // namespace moonquake::harness
