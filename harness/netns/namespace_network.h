// A network namespace for each node, joined through a router. The kernel's qdiscs inject the
// faults.
//
//   node 0 (198.18.0.2) -- router -- node 1 (198.18.0.6)
//
// The namespaces have no name, file or process. Only descriptors hold them, so they vanish once
// this object, its copies in forked children and the processes inside them have gone. The caller's
// own namespaces are never changed, and cannot be reached from inside.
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
#include <vector>

namespace moonquake::netns {

/// Thrown when this machine refuses an operation. The message says what would allow it.
class UnavailableError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using NodeId = std::uint32_t;

/// A fault that the router applies to IP packets, so the sender gets no error and TCP recovers by
/// its own timers. There is no hold effect, since for TCP that is the same as a partition.
struct RouterFault {
  enum Effect : std::uint8_t {
    kPartition,
    kDelay,  ///< Adds `delay` plus up to `jitter`, which reorders packets. Several delays add up.
    /// Drops each packet with probability `chance`. The kernel draws, so no seed reproduces it.
    kLoss,
    kThrottle,  ///< Limits each purpose and direction between two nodes to `bytes_per_second`.
  };

  Effect effect = kPartition;
  std::vector<NodeId> nodes{};       ///< Empty means every node.
  std::vector<NodeId> peers{};       ///< Empty means every node.
  bool one_way = false;              ///< Matches only the packets that `nodes` send.
  std::optional<Purpose> purpose{};  ///< None means both purposes.
  Duration delay{0};
  Duration jitter{0};
  double chance = 1;
  std::uint64_t bytes_per_second = 0;
};

class NamespaceNetwork {
 public:
  using FaultId = std::uint64_t;

  static constexpr std::size_t kMaxNodes = 256;

  /// Packets from or to `control_port` count as Purpose::kControl, and all others as kData. It
  /// throws UnavailableError when the kernel refuses, as every method does.
  NamespaceNetwork(std::size_t nodes, std::uint16_t control_port);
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

  /// Faults may overlap. If the call throws, it has changed nothing.
  FaultId add(const RouterFault& fault);
  /// Removing a fault twice is harmless.
  void remove(FaultId id);
  /// For a partition or a loss, returns how many packets were dropped on the fault's links; for
  /// other effects, how many passed. It also works after the fault's removal.
  std::uint64_t hits(FaultId id);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Returns why this machine cannot create a NamespaceNetwork, or cannot inject that effect in one.
/// Returns "" if it can.
std::string whyUnavailable(std::optional<RouterFault::Effect> effect = {});

}  // namespace moonquake::netns
