#include "harness/netns/namespace_topology.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if.h>
#include <linux/ip.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/inet.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/route.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

namespace moonquake::netns {
namespace {

std::string lastError() { return std::generic_category().message(errno); }

void throwUnless(bool succeeded, const std::string& what) {
  if (!succeeded) throw UnavailableError(fmt::format("cannot {}: {}", what, lastError()));
}

FileDescriptor openFile(const std::string& path, int flags) {
  FileDescriptor file(open(path.c_str(), flags | O_CLOEXEC));
  throwUnless(static_cast<bool>(file), "open " + path);
  return file;
}

void writeFile(const std::string& path, const std::string& text) {
  throwUnless(write(openFile(path, O_WRONLY).fd(), text.data(), text.size()) >= 0, "write " + path);
}

/// Enters a new network namespace. If that needed a new user namespace, returns its descriptor.
FileDescriptor unshareNetwork() {
  if (unshare(CLONE_NEWNET) == 0) return FileDescriptor();
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
    throw UnavailableError(fmt::format(
        "network namespaces are not allowed here ({}); run as root, or allow user namespaces: "
        "see the sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and "
        "kernel.apparmor_restrict_unprivileged_userns, or the container's seccomp profile",
        lastError()));
  }
  writeFile("/proc/self/setgroups", "deny");
  writeFile("/proc/self/uid_map", fmt::format("{0} {0} 1", user));
  writeFile("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
  return openFile("/proc/self/ns/user", O_RDONLY);
}

NetlinkPtr<nl_sock> connectNetlink() {
  auto socket = takeOwnership(nl_socket_alloc(), nl_socket_free);
  checkNetlink(nl_connect(socket.get(), NETLINK_ROUTE), "open a netlink socket");
  return socket;
}

NetlinkPtr<nl_addr> makePrefix(std::uint32_t address, int bits) {
  const std::uint32_t raw = htonl(address);
  auto made = takeOwnership(nl_addr_build(AF_INET, &raw, sizeof raw), nl_addr_put);
  nl_addr_set_prefixlen(made.get(), bits);
  return made;
}

void bringUp(nl_sock* socket, const std::string& interface) {
  changeLink(socket, interface, [](rtnl_link* link) { rtnl_link_set_flags(link, IFF_UP); });
}

void assignAddress(nl_sock* socket, const std::string& interface, std::uint32_t address) {
  const auto entry = takeOwnership(rtnl_addr_alloc(), rtnl_addr_put);
  rtnl_addr_set_ifindex(entry.get(), interfaceIndex(socket, interface));
  checkNetlink(rtnl_addr_set_local(entry.get(), makePrefix(address, 30).get()), "make an address");
  checkNetlink(rtnl_addr_add(socket, entry.get(), 0), "give an address to " + interface);
  bringUp(socket, interface);
}

void addDefaultRoute(nl_sock* socket, std::uint32_t gateway) {
  const auto route = takeOwnership(rtnl_route_alloc(), rtnl_route_put);
  checkNetlink(rtnl_route_set_dst(route.get(), makePrefix(0, 0).get()), "make a route");
  auto hop = takeOwnership(rtnl_route_nh_alloc(), rtnl_route_nh_free);
  rtnl_route_nh_set_gateway(hop.get(), makePrefix(gateway, 32).get());
  rtnl_route_add_nexthop(route.get(), hop.release());
  checkNetlink(rtnl_route_add(socket, route.get(), 0), "add a route");
}

void addVethPair(nl_sock* router, NodeId node, const FileDescriptor& ns_fd) {
  const auto port = takeOwnership(rtnl_link_veth_alloc(), rtnl_link_put);
  const auto node_end = takeOwnership(rtnl_link_veth_get_peer(port.get()), rtnl_link_put);
  rtnl_link_set_name(port.get(), portName(node).c_str());
  rtnl_link_set_name(node_end.get(), "eth0");
  rtnl_link_set_ns_fd(node_end.get(), ns_fd.fd());
  checkNetlink(rtnl_link_add(router, port.get(), NLM_F_CREATE | NLM_F_EXCL),
               "make a veth pair (is the kernel's veth module there?)");
}

/// Nodes are routed and not bridged, because all namespaces share the kernel's ARP table, which is
/// too small for every pair of nodes.
FileDescriptor addNode(nl_sock* router, NodeId node) {
  throwUnless(unshare(CLONE_NEWNET) == 0, "make a network namespace");
  FileDescriptor ns_fd = openFile("/proc/self/ns/net", O_RDONLY);
  addVethPair(router, node, ns_fd);
  const std::uint32_t gateway = nodeAddress(node) - 1;
  assignAddress(router, portName(node), gateway);
  changeLink(router, portName(node), [](rtnl_link* link) {
    checkNetlink(rtnl_link_inet_set_conf(link, IPV4_DEVCONF_FORWARDING, 1), "ask for forwarding");
  });
  const auto node_socket = connectNetlink();
  bringUp(node_socket.get(), "lo");
  assignAddress(node_socket.get(), "eth0", nodeAddress(node));
  addDefaultRoute(node_socket.get(), gateway);
  return ns_fd;
}

/// A message from the child to its parent: a descriptor with a tag that says what it is, or only an
/// error text.
struct FdPassingMessage {
  static constexpr std::string_view kUserNamespace = "users";
  static constexpr std::string_view kNode = "node";
  static constexpr std::string_view kRouter = "router";

  std::array<char, 1024> text{};
  iovec iov{text.data(), text.size() - 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &iov,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

void sendToParent(const FileDescriptor& socket_fd, std::string_view text, int fd = -1) {
  FdPassingMessage message;
  text.copy(message.text.data(), message.iov.iov_len);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (fd < 0) message.header.msg_controllen = 0;
  if (sendmsg(socket_fd.fd(), &message.header, MSG_NOSIGNAL) < 0) _exit(1);
}

[[noreturn]] void buildInChild(const FileDescriptor& socket_fd, std::size_t nodes) {
  try {
    if (const FileDescriptor user_namespace = unshareNetwork())
      sendToParent(socket_fd, FdPassingMessage::kUserNamespace, user_namespace.fd());
    const auto router = connectNetlink();
    for (NodeId node = 0; node < nodes; ++node) {
      sendToParent(socket_fd, FdPassingMessage::kNode, addNode(router.get(), node).fd());
    }
    sendToParent(socket_fd, FdPassingMessage::kRouter, nl_socket_get_fd(router.get()));
  } catch (const std::exception& error) {
    sendToParent(socket_fd, error.what());
  }
  _exit(0);
}

/// Returns an error text, or "" once the router's socket has arrived.
std::string receiveTopology(FileDescriptor socket_fd, NamespaceTopology& topology) {
  while (true) {
    FdPassingMessage message;
    const ssize_t bytes = recvmsg(socket_fd.fd(), &message.header, MSG_CMSG_CLOEXEC);
    if (bytes < 0 && errno == EINTR) continue;
    if (bytes <= 0) return "the process that makes the namespaces died";
    if ((message.header.msg_flags & MSG_CTRUNC) != 0) {
      return "too few descriptors for a namespace for each node; raise ulimit -n";
    }
    const std::string_view text = message.text.data();
    const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    if (rights == nullptr) return std::string(text);
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    if (text == FdPassingMessage::kUserNamespace) topology.user_namespace = FileDescriptor(fd);
    if (text == FdPassingMessage::kNode) topology.nodes.emplace_back(fd);
    if (text != FdPassingMessage::kRouter) continue;
    const int result = nl_socket_set_fd(topology.router.get(), NETLINK_ROUTE, fd);
    return result < 0 ? nl_geterror(result) : "";
  }
}

}  // namespace

NamespaceTopology makeTopology(std::size_t nodes) {
  std::array<int, 2> ends{};
  throwUnless(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0,
              "make a socket");
  FileDescriptor parent_end(ends[0]);
  FileDescriptor child_end(ends[1]);
  const pid_t child = fork();
  throwUnless(child >= 0, "fork");
  (child == 0 ? parent_end : child_end) = FileDescriptor();
  if (child == 0) buildInChild(child_end, nodes);

  NamespaceTopology topology;
  const std::string error = receiveTopology(std::move(parent_end), topology);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  if (!error.empty()) throw UnavailableError(error);
  return topology;
}

}  // namespace moonquake::netns
