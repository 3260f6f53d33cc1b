// The nodes and networks of a run, as fault actions see them. Whatever is particular to the
// simulator, or to live processes, lies behind this interface.
#pragma once

#include "harness/actions/hook_chains.h"
#include "harness/scenario/scenario.h"
#include "harness/sim/fault_rules.h"

#include <moonquake/fault_verbs.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace moonquake::harness {

class App;
class Hardware;
struct Spell;

using QpChoice = std::function<bool(const VerbsSite&)>;

enum class Exit : std::uint8_t {
  kKill,  ///< Cut off first, and destroyed after.
  kStop,  ///< Shut down, with whatever is in flight. A frozen node does so when it thaws.
};

class Cluster {
 public:
  virtual ~Cluster() = default;

  /// Runs `action` then, ahead of all else at that instant, and never within this call.
  virtual void at(TimePoint when, Closure action) = 0;

  /// Hosts are numbered as nodes are. Removing a rule gives the number of packets that it met.
  virtual sim::RuleId addRule(sim::Rule rule) = 0;
  virtual std::uint64_t removeRule(sim::RuleId rule) = 0;
  /// Those open streams that the rule selects. Returns how many.
  virtual std::size_t resetStreams(const sim::Rule& where) = 0;
  /// To each port at which the node listens for that traffic. Returns how many.
  virtual std::size_t sendStrays(NodeIndex node, std::optional<sim::Traffic> only,
                                 const std::string& fragment) = 0;

  /// These nest: a node runs when each `takeDown` has had its `bringUp`, and each `freeze` its
  /// `thaw`. One that starts during a freeze is frozen from the start.
  virtual void takeDown(NodeIndex node, Exit how) = 0;
  virtual void bringUp(NodeIndex node) = 0;
  virtual void freeze(NodeIndex node) = 0;
  virtual void thaw(NodeIndex node) = 0;
  /// It nests too, and lasts through the node's restarts.
  virtual void withholdMemory(NodeIndex node, bool withhold) = 0;

  /// Of a scenario that has a metadata store. They nest.
  virtual void takeStoreDown(bool wipe) = 0;
  virtual void bringStoreUp() = 0;

  /// They last through the node's restarts.
  virtual Seams& seams(NodeIndex node) = 0;
  /// Null if the node has no NIC.
  virtual Hardware* hardware(NodeIndex node) = 0;
  /// As FaultVerbs' own. They do nothing while the node is down.
  virtual std::size_t tearDownQps(NodeIndex node, QpTeardown how, const QpChoice& chosen) = 0;
  virtual void releaseCompletions(NodeIndex node) = 0;
  /// Null while the node is down, stopping or frozen.
  virtual App* app(NodeIndex node) = 0;

  /// Whether the workload has had traffic that the spell bears on, from its beginning until now.
  /// True where that cannot be known.
  virtual bool hadTraffic(const Spell& /*spell*/) const { return true; }

  virtual std::optional<NodeIndex> ownerOf(const ibv_gid& gid) const = 0;
  virtual std::optional<NodeIndex> targetOf(NodeIndex node, const Request& request) const = 0;
};

}  // namespace moonquake::harness
