// A node in the simulator: a host, and the process that runs on it, if one does.
#pragma once

#include "harness/actions/cluster.h"
#include "harness/actions/hardware.h"
#include "harness/actions/seams.h"
#include "harness/run/run.h"
#include "harness/sim/room.h"
#include "harness/workload/app.h"
#include "harness/workload/history.h"

#include <moonquake/events.h>
#include <moonquake/fault_verbs.h>

#include <memory>
#include <string>

namespace moonquake::harness {

/// The same in each of its lives.
std::string segmentNameOf(const NodeSpec& node);

/// As the setting `log_level` spells it.
std::string_view levelName(LogLevel level);

class SimNode {
 public:
  /// It is down until its first `bringUp`.
  SimNode(sim::Room& room, History& history, Member& member, const RunOptions& options,
          Observer observer);
  ~SimNode();

  // As Cluster's.
  void takeDown(Exit how);
  void bringUp();
  void freeze();
  void thaw();
  Seams& seams() { return seams_; }
  Hardware* hardware() { return host_.device() ? &hardware_ : nullptr; }
  FaultVerbs* verbs() const { return verbs_.get(); }
  App* app() const;

  bool hasProcess() const { return process_ != nullptr; }
  /// Tells the history what its process holds, if it has one.
  void count();

 private:
  enum class Stop : std::uint8_t { kNo, kSignalled, kUnderWay };

  void advance();
  void boot();
  Platform makePlatform();
  void shutDown();
  void destroy();
  Holdings holdings() const;
  void note(std::string_view what);

  sim::Room& room_;
  History& history_;
  Member& member_;
  const NodeSpec& spec_;
  const RunOptions& options_;
  Observer observer_;
  sim::Host& host_;
  Hardware hardware_;
  Seams seams_;
  int downs_ = 1;
  int freezes_ = 0;

  // Of the present life, each before what depends on it.
  std::shared_ptr<sim::Process> process_;
  std::shared_ptr<FaultVerbs> verbs_;
  std::unique_ptr<Executor> proxy_executor_;
  std::unique_ptr<App> app_;
  Stop stop_ = Stop::kNo;
  sim::Alarm exit_;
};

}  // namespace moonquake::harness
