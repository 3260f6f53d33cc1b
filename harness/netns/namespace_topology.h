// Creates the namespaces and connects them. A child process does the work, since an unprivileged
// process that has left its network namespace can never return to it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/util/file_descriptor.h"
#include "harness/netns/netlink.h"

namespace moonquake::netns {

struct NamespaceTopology {
  /// The user namespace that owns the others. There is none if the caller had the privilege itself.
  FileDescriptor user_namespace;
  std::vector<FileDescriptor> nodes;
  /// A netlink socket inside the router's namespace. Nothing else keeps that namespace alive.
  NetlinkPtr<nl_sock> router = takeOwnership(nl_socket_alloc(), nl_socket_free);
};

NamespaceTopology makeTopology(std::size_t nodes);

/// Returns the address in host byte order. Each veth pair is a /30 in 198.18.0.0/15, which is
/// reserved for network tests.
constexpr std::uint32_t nodeAddress(NodeId node) { return 0xc6120000 + 4 * node + 2; }
/// Returns the name of the router's end of the node's veth pair.
inline std::string portName(NodeId node) { return "node" + std::to_string(node); }

}  // namespace moonquake::netns
