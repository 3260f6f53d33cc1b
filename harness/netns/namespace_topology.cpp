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

using soft::OwnedFd;

std::string lastError() { return std::generic_category().message(errno); }

void must(bool done, const std::string& what) {
  if (!done) throw Unavailable(fmt::format("cannot {}: {}", what, lastError()));
}

OwnedFd openFile(const std::string& path, int flags) {
  OwnedFd file(open(path.c_str(), flags | O_CLOEXEC));
  must(static_cast<bool>(file), "open " + path);
  return file;
}

void writeFile(const std::string& path, const std::string& text) {
  must(write(openFile(path, O_WRONLY).get(), text.data(), text.size()) >= 0, "write " + path);
}

/// Enters a new network namespace, and returns the user namespace if that took one.
OwnedFd leaveTheMachinesNetwork() {
  if (unshare(CLONE_NEWNET) == 0) return OwnedFd();
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
    throw Unavailable(fmt::format(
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

Owned<nl_sock> connectHere() {
  auto socket = own(nl_socket_alloc(), nl_socket_free);
  check(nl_connect(socket.get(), NETLINK_ROUTE), "open a netlink socket");
  return socket;
}

Owned<nl_addr> prefix(std::uint32_t address, int bits) {
  const std::uint32_t raw = htonl(address);
  auto made = own(nl_addr_build(AF_INET, &raw, sizeof raw), nl_addr_put);
  nl_addr_set_prefixlen(made.get(), bits);
  return made;
}

void bringUp(nl_sock* socket, const std::string& interface) {
  changeLink(socket, interface, [](rtnl_link* link) { rtnl_link_set_flags(link, IFF_UP); });
}

void assign(nl_sock* socket, const std::string& interface, std::uint32_t address) {
  const auto entry = own(rtnl_addr_alloc(), rtnl_addr_put);
  rtnl_addr_set_ifindex(entry.get(), indexOf(socket, interface));
  check(rtnl_addr_set_local(entry.get(), prefix(address, 30).get()), "make an address");
  check(rtnl_addr_add(socket, entry.get(), 0), "give an address to " + interface);
  bringUp(socket, interface);
}

void routeVia(nl_sock* socket, std::uint32_t gateway) {
  const auto route = own(rtnl_route_alloc(), rtnl_route_put);
  check(rtnl_route_set_dst(route.get(), prefix(0, 0).get()), "make a route");
  auto hop = own(rtnl_route_nh_alloc(), rtnl_route_nh_free);
  rtnl_route_nh_set_gateway(hop.get(), prefix(gateway, 32).get());
  rtnl_route_add_nexthop(route.get(), hop.release());
  check(rtnl_route_add(socket, route.get(), 0), "add a route");
}

void layCable(nl_sock* router, Node node, const OwnedFd& space) {
  const auto port = own(rtnl_link_veth_alloc(), rtnl_link_put);
  const auto far_end = own(rtnl_link_veth_get_peer(port.get()), rtnl_link_put);
  rtnl_link_set_name(port.get(), portName(node).c_str());
  rtnl_link_set_name(far_end.get(), "eth0");
  rtnl_link_set_ns_fd(far_end.get(), space.get());
  check(rtnl_link_add(router, port.get(), NLM_F_CREATE | NLM_F_EXCL),
        "make a veth pair (is the kernel's veth module there?)");
}

/// Routed, not bridged: the kernel's table of neighbours is shared by all namespaces, and would not
/// hold every pair of nodes.
OwnedFd addNode(nl_sock* router, Node node) {
  must(unshare(CLONE_NEWNET) == 0, "make a network namespace");
  OwnedFd space = openFile("/proc/self/ns/net", O_RDONLY);
  layCable(router, node, space);
  const std::uint32_t gateway = nodeAddress(node) - 1;
  assign(router, portName(node), gateway);
  changeLink(router, portName(node), [](rtnl_link* link) {
    check(rtnl_link_inet_set_conf(link, IPV4_DEVCONF_FORWARDING, 1), "ask for forwarding");
  });
  const auto inside = connectHere();
  bringUp(inside.get(), "lo");
  assign(inside.get(), "eth0", nodeAddress(node));
  routeVia(inside.get(), gateway);
  return space;
}

/// From the child to its parent: a descriptor and what it is, or the text of an error alone.
struct Message {
  static constexpr std::string_view kUsers = "users";
  static constexpr std::string_view kNode = "node";
  static constexpr std::string_view kRouter = "router";

  std::array<char, 1024> text{};
  iovec part{text.data(), text.size() - 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

void tell(const OwnedFd& line, std::string_view text, int fd = -1) {
  Message message;
  text.copy(message.text.data(), message.part.iov_len);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (fd < 0) message.header.msg_controllen = 0;
  if (sendmsg(line.get(), &message.header, MSG_NOSIGNAL) < 0) _exit(1);
}

[[noreturn]] void build(const OwnedFd& line, std::size_t nodes) {
  try {
    if (const OwnedFd users = leaveTheMachinesNetwork()) tell(line, Message::kUsers, users.get());
    const auto router = connectHere();
    for (Node node = 0; node < nodes; ++node) {
      tell(line, Message::kNode, addNode(router.get(), node).get());
    }
    tell(line, Message::kRouter, nl_socket_get_fd(router.get()));
  } catch (const std::exception& error) {
    tell(line, error.what());
  }
  _exit(0);
}

/// Returns an error's text, or nothing once the router has come.
std::string collect(OwnedFd line, Topology& topology) {
  while (true) {
    Message message;
    const ssize_t bytes = recvmsg(line.get(), &message.header, MSG_CMSG_CLOEXEC);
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
    if (text == Message::kUsers) topology.users = OwnedFd(fd);
    if (text == Message::kNode) topology.nodes.emplace_back(fd);
    if (text != Message::kRouter) continue;
    const int result = nl_socket_set_fd(topology.router.get(), NETLINK_ROUTE, fd);
    return result < 0 ? nl_geterror(result) : "";
  }
}

}  // namespace

Topology makeTopology(std::size_t nodes) {
  std::array<int, 2> ends{};
  must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "make a socket");
  OwnedFd near(ends[0]);
  OwnedFd far(ends[1]);
  const pid_t child = fork();
  must(child >= 0, "fork");
  (child == 0 ? near : far) = OwnedFd();
  if (child == 0) build(far, nodes);

  Topology topology;
  const std::string error = collect(std::move(near), topology);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  if (!error.empty()) throw Unavailable(error);
  return topology;
}

}  // namespace moonquake::netns
