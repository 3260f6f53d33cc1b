// A network namespace for each node, joined through a router. The kernel's qdiscs inject the
// faults.
//
//   node 0 (198.18.0.2) -- router -- node 1 (198.18.0.6)
//
// The namespaces have no name, file or process. Only descriptors hold them, so they vanish once
// this object, its copies in forked children and the processes inside them have gone. The caller's
// own namespaces are never changed, and cannot be reached from inside.
//
// In a lockstep session, the session's hosts stand in for the namespaces, and its router for the
// qdiscs. That needs no privilege. There `enter` moves the whole process.
//
// Threading: use it from one thread. It starts no thread, and its constructor forks one short-lived
// child.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "faultproxy/network_faults/fault_rule.h"

namespace moonquake::netns {

/// Thrown when this machine refuses an operation. The message says what would allow it.
class UnavailableError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using NodeId = std::uint32_t;

class NamespaceNetwork {
 public:
  static constexpr std::size_t kMaxNodes = 256;

  /// Packets from or to `control_port` count as Purpose::kControl, and all others as kData. It
  /// throws UnavailableError when the kernel refuses, as every method does. The nodes are followed
  /// by `spared` more, whose traffic no rule affects.
  NamespaceNetwork(std::size_t nodes, std::uint16_t control_port, std::size_t spared = 0);
  ~NamespaceNetwork();

  /// Returns the node's IPv4 address. Each node also has its own loopback interface.
  static std::string address(NodeId node);

  /// Gives a forked child the privilege that `enter` needs. Call it while the child has only one
  /// thread.
  void enterUserNamespace();
  /// Moves the calling thread, and the threads that it starts later, into the node's namespace.
  /// Open sockets and other threads stay where they are. It calls `enterUserNamespace` if
  /// necessary.
  void enter(NodeId node);

  /// Whether qdiscs can give the rule the meaning that it has everywhere else. They cannot hold
  /// packets, limit a loss, keep order under jitter, or share a bottleneck between pairs of nodes.
  bool canExpress(const FaultRule& rule) const;

  /// Applies the rule to IP packets, so the sender gets no error and TCP recovers by its own
  /// timers. The kernel draws the losses, so no seed reproduces them. Rules may overlap. Throws
  /// std::invalid_argument unless `canExpress`. If the call throws, it has changed nothing.
  RuleId add(const FaultRule& rule);
  /// Removing a rule twice is harmless.
  void remove(RuleId id);
  /// Makes all traffic to the node share one link of that rate, whose drop-tail queue takes `queue`
  /// to drain. No rule may apply to traffic to that node, before or after.
  void addBottleneck(NodeId to, std::uint32_t bytes_per_second, Duration queue);
  /// For a partition or a loss, returns how many packets were dropped on the rule's links; for
  /// other effects, how many passed. It also works after the rule's removal.
  std::uint64_t hits(RuleId id);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Returns why this machine cannot create a NamespaceNetwork, or cannot inject that effect in one.
/// Returns "" if it can.
std::string whyUnavailable(std::optional<RuleEffect> effect = {});

}  // namespace moonquake::netns
