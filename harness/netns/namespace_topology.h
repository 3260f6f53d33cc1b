// Makes the namespaces and wires them. A child process does it, since a process without privilege
// that has left its network namespace can never return.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/fabric/owned_fd.h"
#include "harness/netns/netlink.h"

namespace moonquake::netns {

struct Topology {
  /// The user namespace that owns the others; none if the caller had the privilege itself.
  soft::OwnedFd users;
  std::vector<soft::OwnedFd> nodes;
  /// A socket inside the router's namespace, and all that holds it.
  Owned<nl_sock> router = own(nl_socket_alloc(), nl_socket_free);
};

Topology makeTopology(std::size_t nodes);

/// In host order. Each cable is a /30 of the range that is reserved for tests of networks.
constexpr std::uint32_t nodeAddress(Node node) { return 0xc6120000 + 4 * node + 2; }
/// The router's end of the node's cable.
inline std::string portName(Node node) { return "node" + std::to_string(node); }

}  // namespace moonquake::netns
