// A node through its lives: when it starts, freezes, shuts down and dies.
//
// Its application always runs in a simulated process, on the run's clock. Where its engine runs is
// up to the class that derives from this, whose destructor kills the node.
#pragma once

#include <moonquake/events.h>

#include <memory>
#include <optional>

#include "harness/actions/cluster.h"
#include "harness/actions/hook_chains.h"
#include "harness/run/run.h"
#include "harness/sim/simulation.h"
#include "harness/workload/workload.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {

/// As the setting `log_level` spells it.
std::string_view levelName(LogLevel level);

class Node {
 public:
  /// Of the run.
  struct Parts {
    sim::Room& room;
    History& history;
    Workload& workload;
    const RunOptions& options;
  };

  virtual ~Node() = default;

  // As Cluster's.
  void takeDown(Exit how);
  void bringUp();
  void freeze();
  void thaw();
  Seams& seams() { return seams_; }
  App* app() const;
  virtual Hardware* hardware() = 0;
  virtual std::size_t tearDownQps(QpTeardown how, const QpChoice& chosen) = 0;
  virtual void releaseCompletions() = 0;

  bool hasProcess() const { return process_ != nullptr; }
  /// Tells the history what its process holds, if it has one.
  void count();

 protected:
  enum class Signal : std::uint8_t { kKill, kStop, kContinue };

  /// It is down until its first `bringUp`.
  Node(const Parts& parts, NodeIndex index, sim::HostOptions host = {});

  /// A life begins. Readies what the engine needs, and fills in how it is started.
  virtual void start(Platform& platform) = 0;
  /// For an engine that is not in the simulated process, which has had the signal.
  virtual void signal(Signal /*signal*/) {}
  /// None if that cannot be known now.
  virtual std::optional<Holdings> holdings() = 0;
  /// The life ends, and the engine has been destroyed. Returns what it left.
  virtual Holdings finish() = 0;

  NodeIndex index() const { return index_; }
  const NodeSpec& spec() const { return history().scenario().nodes[index_]; }
  History& history() const { return parts_.history; }
  const RunOptions& options() const { return parts_.options; }
  sim::Host& host() const { return host_; }
  const std::shared_ptr<sim::Process>& process() const { return process_; }
  void note(std::string_view what);

 private:
  enum class Stop : std::uint8_t { kNo, kSignalled, kUnderWay };

  void advance();
  void boot();
  void halt();
  /// Tells of each lane's next batch, if the application is not running when it is due.
  void watchForMissedBatches();
  void shutDown();
  void destroy();

  Parts parts_;
  NodeIndex index_;
  sim::Host& host_;
  Seams seams_;
  int downs_ = 1;
  int freezes_ = 0;

  // Of the present life.
  std::shared_ptr<sim::Process> process_;
  std::unique_ptr<App> app_;
  Stop stop_ = Stop::kNo;
  sim::Alarm exit_;
};

}  // namespace moonquake::harness
