// A network namespace for each node, joined through a router, with the kernel's own link faults.
//
//   node 0 (198.18.0.2) -- router -- node 1 (198.18.0.6)
//
// The namespaces have no name, file or process: descriptors hold them, so they vanish once this
// object, its copies in forked children and the processes inside have gone. The caller's own
// namespaces are never changed, and none of them can be reached from inside.
//
// Threading. Use it on one thread. It starts none, and forks one short-lived child when it is made.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace moonquake::netns {

/// What this machine would not do, and what would let it.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Node = std::uint32_t;

/// A fault acts in the router, on IP packets, so a sender hears nothing of it and TCP recovers by
/// its own timers. There is no hold: to TCP that is a partition.
struct Fault {
  enum Effect : std::uint8_t {
    kPartition,
    kDelay,     ///< By `delay`, and up to `jitter` more, which reorders packets. Several add up.
    kLoss,      ///< Of each packet, by `chance`. The kernel draws, so no seed repeats it.
    kThrottle,  ///< To `bytes_per_second`, for each purpose and direction between two nodes.
  };

  Effect effect = kPartition;
  std::vector<Node> nodes{};         ///< Empty means every node.
  std::vector<Node> peers{};         ///< Likewise.
  bool one_way = false;              ///< Only what `nodes` send.
  std::optional<Purpose> purpose{};  ///< By default, either.
  Duration delay{0};
  Duration jitter{0};
  double chance = 1;
  std::uint64_t bytes_per_second = 0;
};

class Network {
 public:
  using FaultId = std::uint64_t;

  static constexpr std::size_t kMaxNodes = 256;

  /// Packets from or to `control_port` are Purpose::kControl, and all others kData. Throws
  /// Unavailable, as every method does when the kernel refuses.
  Network(std::size_t nodes, std::uint16_t control_port);
  ~Network();

  /// Its IPv4 address. Each node also has a loopback of its own.
  static std::string address(Node node);

  /// For a forked child, while it has one thread: gives it the right to `enter`.
  void admit();
  /// Moves the calling thread, and those that it starts later, to the node's namespace. Sockets
  /// that are open, and other threads, stay where they are. Calls `admit` if need be.
  void enter(Node node);

  /// Faults may overlap. One that throws has changed nothing.
  FaultId add(const Fault& fault);
  /// Harmless twice.
  void remove(FaultId id);
  /// The packets dropped on its links, for a partition or a loss, or else those that have passed.
  /// Also after its removal.
  std::uint64_t hits(FaultId id);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Why there can be no Network here, or none with such a fault. Empty if there can.
std::string obstacle(std::optional<Fault::Effect> effect = {});

}  // namespace moonquake::netns
