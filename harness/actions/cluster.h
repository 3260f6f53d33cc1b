// The nodes and networks of a run, as fault actions see them. This interface hides whether the
// nodes are simulated or are live processes.
#pragma once

#include "faultproxy/network_faults/fault_rule.h"
#include "harness/actions/hook_chains.h"
#include "harness/scenario/scenario.h"

#include <moonquake/fault_verbs.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace moonquake::harness {

class WorkloadApp;
class NicFaultInjector;
struct FaultInterval;

using QpFilter = std::function<bool(const VerbsSite&)>;

/// How a fault takes a node down.
enum class ExitMode : std::uint8_t {
  kKill,  ///< The node is cut off from the network first, and destroyed afterwards.
  /// The node shuts down with its tasks still in flight. A frozen node does so when it thaws.
  kStop,
};

class Cluster {
 public:
  virtual ~Cluster() = default;

  /// Runs `action` at `when`, before all other events of that instant, and never within this call.
  virtual void at(TimePoint when, Closure action) = 0;

  /// A rule's host ids are node indexes. `removeRule` returns how many packets the rule has hit.
  virtual RuleId addRule(FaultRule rule) = 0;
  virtual std::uint64_t removeRule(RuleId rule) = 0;
  /// Resets the open streams that match the rule, and returns how many there were.
  virtual std::size_t resetStreams(const FaultRule& rule) = 0;
  /// Sends a stray client to each port on which the node listens for that kind of traffic, and
  /// returns how many it sent.
  virtual std::size_t sendStrayClients(NodeIndex node, TrafficKinds only,
                                       const std::string& fragment) = 0;

  /// These calls nest: a node runs when each `takeDown` has had its `bringUp`, and each `freeze`
  /// its `thaw`. A node that starts during a freeze starts frozen.
  virtual void takeDown(NodeIndex node, ExitMode how) = 0;
  virtual void bringUp(NodeIndex node) = 0;
  virtual void freeze(NodeIndex node) = 0;
  virtual void thaw(NodeIndex node) = 0;
  /// Keeps the node's memory unregistered. The calls nest, and the effect lasts through the node's
  /// restarts.
  virtual void keepUnregistered(NodeIndex node, bool unregistered) = 0;

  /// These need a scenario that has a metadata store. The calls nest.
  virtual void takeStoreDown(bool wipe) = 0;
  virtual void bringStoreUp() = 0;

  /// The hooks last through the node's restarts.
  virtual NodeFaultHooks& faultHooks(NodeIndex node) = 0;
  /// Returns null if the node has no NIC.
  virtual NicFaultInjector* nicInjector(NodeIndex node) = 0;
  /// These call the FaultVerbs methods of the same names. They do nothing while the node is down.
  virtual std::size_t tearDownQps(NodeIndex node, QpTeardown how, const QpFilter& filter) = 0;
  virtual void releaseCompletions(NodeIndex node) = 0;
  /// Returns null while the node is down, stopping or frozen.
  virtual WorkloadApp* app(NodeIndex node) = 0;

  /// Whether the workload has had traffic that the fault can affect, from the start of the interval
  /// until now. Returns true if that cannot be known.
  virtual bool hadTraffic(const FaultInterval& /*interval*/) const { return true; }

  virtual std::optional<NodeIndex> ownerOf(const ibv_gid& gid) const = 0;
  virtual std::optional<NodeIndex> targetOf(NodeIndex node, const Request& request) const = 0;
};

}  // namespace moonquake::harness
