// A simulated machine room: hosts, the two networks that join them, and their common clock.
//
//   Room room({.seed = 7});
//   auto process = room.addHost("decode", {.nics = 2}).startProcess();
//   EngineOptions options{.env = process, .verbs = process->makeVerbs()};
//   ...
//   room.scheduler().runFor(1s);
//
// All of it runs on one thread. Destroy each process, and all that it made, before the room.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "harness/sim/event_scheduler.h"
#include "harness/sim/event_trace.h"
#include "harness/sim/fault_rules.h"
#include "harness/sim/options.h"
#include "harness/sim/random.h"
#include "harness/sim/sim_host.h"
#include "harness/sim/sim_process.h"

namespace moonquake::sim {

class StreamNetwork;
class Wire;

class Room {
 public:
  explicit Room(RoomOptions options = {});
  ~Room();

  const RoomOptions& options() const { return options_; }
  Scheduler& scheduler() { return scheduler_; }
  Trace& trace() { return trace_; }
  Rules& rules() { return rules_; }
  TimePoint now() const { return scheduler_.now(); }
  /// The stream of that name for this room's seed. Names that begin with "sim/" are taken.
  Random random(std::string_view name) const { return {options_.seed, name}; }

  /// `name` is what its processes listen at and others connect to. It must be new.
  Host& addHost(const std::string& name, HostOptions options = {});
  /// Null if there is none.
  Host* findHost(std::string_view name);

  // For the simulator's own parts.
  StreamNetwork& streams() { return *streams_; }
  const std::shared_ptr<Wire>& wire() { return wire_; }

 private:
  RoomOptions options_;
  Scheduler scheduler_;
  Trace trace_{scheduler_};
  Rules rules_{trace_};
  std::unique_ptr<StreamNetwork> streams_;
  std::shared_ptr<Wire> wire_;
  std::map<std::string, std::unique_ptr<Host>, std::less<>> hosts_;
};

}  // namespace moonquake::sim
