#include "harness/lockstep/files/route_netlink.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "harness/lockstep/files/interfaces.h"
#include "harness/lockstep/files/network.h"

namespace moonquake::lockstep {
namespace {

struct NetlinkRequest {
  nlmsghdr header;
  std::array<std::uint8_t, 256> body;

  bool isDump() const { return (header.nlmsg_flags & NLM_F_DUMP) != 0; }
  bool wants(int family) const { return body[0] == AF_UNSPEC || body[0] == family; }

  /// Returns the value of the attribute, which follows a header of that size, or "".
  std::string_view attribute(std::size_t at, int type) const {
    for (rtattr found{}; at + sizeof found <= body.size(); at += RTA_ALIGN(found.rta_len)) {
      std::memcpy(&found, &body[at], sizeof found);
      if (found.rta_len < sizeof found || at + found.rta_len > body.size()) break;
      if (found.rta_type != type) continue;
      return {reinterpret_cast<const char*>(&body[at]) + sizeof found,
              found.rta_len - sizeof found};
    }
    return {};
  }
};

/// The messages of one datagram.
class NetlinkReply {
 public:
  explicit NetlinkReply(const NetlinkRequest& request) : request_(request) {}

  template <typename Body>
  void startMessage(std::uint16_t type, const Body& body) {
    const std::uint16_t flags = request_.isDump() && type != NLMSG_ERROR ? NLM_F_MULTI : 0;
    const nlmsghdr header{0, type, flags, request_.header.nlmsg_seq, kNetlinkPort};
    start_ = size_;
    append(&header, sizeof header);
    append(&body, sizeof body);
  }
  template <typename Value>
  void add(std::uint16_t type, const Value& value) {
    addBytes(type, &value, sizeof value);
  }
  /// `name` is followed by a zero byte.
  void addName(std::uint16_t type, std::string_view name) {
    addBytes(type, name.data(), name.size() + 1);  // NOLINT(bugprone-suspicious-stringview-*)
  }

  bool empty() const { return size_ == 0; }
  void sendTo(File& file) {
    if (empty()) return;
    Message message{.bytes = static_cast<char*>(sharedHeap().allocate(size_)),
                    .size = size_,
                    .sender = makeShared<SocketAddress>()};
    std::memcpy(message.bytes, bytes_.data(), std::exchange(size_, 0));
    bytes_ = {};
    deliver(file, std::move(message));
  }

 private:
  void addBytes(std::uint16_t type, const void* value, std::size_t size) {
    const rtattr header{static_cast<std::uint16_t>(RTA_LENGTH(size)), type};
    append(&header, sizeof header);
    append(value, size);
  }
  void append(const void* bytes, std::size_t size) {
    std::memcpy(&bytes_[size_], bytes, size);
    size_ += NLMSG_ALIGN(size);
    const auto length = static_cast<std::uint32_t>(size_ - start_);
    std::memcpy(&bytes_[start_], &length, sizeof length);
  }

  const NetlinkRequest& request_;
  std::array<char, 1024> bytes_{};
  std::size_t start_ = 0;
  std::size_t size_ = 0;
};

int listLinks(HostAddress host, const NetlinkRequest& request, NetlinkReply& reply) {
  // These are the kernel's IFF_LOWER_UP and IF_OPER_UP.
  constexpr unsigned kHasCarrier = 1 << 16;
  constexpr std::uint8_t kOperational = 6;
  ifinfomsg wanted{};
  std::memcpy(&wanted, request.body.data(), sizeof wanted);
  const std::string_view name = request.attribute(sizeof wanted, IFLA_IFNAME);
  for (const Interface& link : interfacesOf(host)) {
    if (!request.isDump() && wanted.ifi_index != link.index &&
        name.substr(0, name.find('\0')) != link.name) {
      continue;
    }
    reply.startMessage(RTM_NEWLINK, ifinfomsg{.ifi_type = link.hardware_type,
                                              .ifi_index = link.index,
                                              .ifi_flags = link.flags | kHasCarrier});
    reply.addName(IFLA_IFNAME, link.name);
    reply.add(IFLA_MTU, link.mtu);
    reply.add(IFLA_OPERSTATE, kOperational);
    reply.add(IFLA_ADDRESS, link.hardware_address);
  }
  return reply.empty() ? -ENODEV : 0;
}

int listInterfaceAddresses(HostAddress host, const NetlinkRequest& request, NetlinkReply& reply) {
  if (!request.isDump()) return -EOPNOTSUPP;
  for (const Interface& link : interfacesOf(host)) {
    if (!request.wants(AF_INET)) break;
    const std::uint8_t scope = link.address == host ? RT_SCOPE_UNIVERSE : RT_SCOPE_HOST;
    reply.startMessage(RTM_NEWADDR, ifaddrmsg{AF_INET, link.prefix_bits, IFA_F_PERMANENT, scope,
                                              static_cast<unsigned>(link.index)});
    reply.add(IFA_ADDRESS, htonl(link.address));
    reply.add(IFA_LOCAL, htonl(link.address));
    reply.addName(IFA_LABEL, link.name);
  }
  if (request.wants(AF_INET6)) {
    reply.startMessage(RTM_NEWADDR, ifaddrmsg{AF_INET6, 128, IFA_F_PERMANENT, RT_SCOPE_HOST, 1});
    reply.add(IFA_ADDRESS, in6addr_loopback);
  }
  return 0;
}

struct Route {
  std::uint32_t destination = 0;
  std::uint8_t prefix_bits = 0;
  const Interface& link;
  bool local = false;
  std::uint32_t gateway = 0;
};

void addRoute(NetlinkReply& reply, const Route& route) {
  const std::uint8_t table = route.local ? RT_TABLE_LOCAL : RT_TABLE_MAIN;
  const std::uint8_t scope = route.local          ? RT_SCOPE_HOST
                             : route.gateway != 0 ? RT_SCOPE_UNIVERSE
                                                  : RT_SCOPE_LINK;
  const std::uint8_t type = route.local ? RTN_LOCAL : RTN_UNICAST;
  reply.startMessage(RTM_NEWROUTE,
                     rtmsg{AF_INET, route.prefix_bits, 0, 0, table, RTPROT_KERNEL, scope, type, 0});
  reply.add(RTA_TABLE, std::uint32_t{table});
  if (route.prefix_bits > 0) {
    reply.add(RTA_DST, htonl(route.destination));
    reply.add(RTA_PREFSRC, htonl(route.link.address));
  }
  if (route.gateway != 0) reply.add(RTA_GATEWAY, htonl(route.gateway));
  reply.add(RTA_OIF, route.link.index);
}

int listRoutes(HostAddress host, const NetlinkRequest& request, NetlinkReply& reply) {
  const auto [lo, eth0] = interfacesOf(host);
  if (!request.wants(AF_INET)) return request.isDump() ? 0 : -ENETUNREACH;
  if (request.isDump()) {
    addRoute(reply, {.link = eth0, .gateway = gatewayOf(host)});
    addRoute(reply, {host & eth0.netmask(), eth0.prefix_bits, eth0});
    addRoute(reply, {lo.address & lo.netmask(), lo.prefix_bits, lo, true});
    addRoute(reply, {lo.address, 32, lo, true});
    addRoute(reply, {host, 32, eth0, true});
    return 0;
  }
  std::uint32_t to = 0;
  request.attribute(sizeof(rtmsg), RTA_DST).copy(reinterpret_cast<char*>(&to), sizeof to);
  to = ntohl(to);
  const bool local = to == host || IpAddress::v4(to).isLoopback();
  addRoute(reply, {to, 32, local ? lo : eth0, local, local ? 0 : gatewayOf(host)});
  return 0;
}

int answerRequest(HostAddress host, const NetlinkRequest& request, NetlinkReply& reply) {
  switch (request.header.nlmsg_type) {
    case RTM_GETLINK:
      return listLinks(host, request, reply);
    case RTM_GETADDR:
      return listInterfaceAddresses(host, request, reply);
    case RTM_GETROUTE:
      return listRoutes(host, request, reply);
    default:
      // Types come in fours: new, delete, get and set. There are no neighbours, rules and so on.
      if (request.header.nlmsg_type % 4 != RTM_GETLINK % 4) return -EPERM;
      return request.isDump() ? 0 : -EOPNOTSUPP;
  }
}

}  // namespace

long sendToRouteNetlink(File& file, Buffers& buffers) {
  const auto size = static_cast<long>(buffers.left());
  NetlinkRequest request{};
  if (!buffers.drain(&request, std::min(buffers.left(), sizeof request))) return -EFAULT;
  if (size < long{sizeof request.header}) return size;

  NetlinkReply reply(request);
  const int error = answerRequest(socketOf(file).host, request, reply);
  reply.sendTo(file);
  if (error == 0 && request.isDump()) {
    reply.startMessage(NLMSG_DONE, 0);
  } else if (error != 0 || (request.header.nlmsg_flags & NLM_F_ACK) != 0) {
    reply.startMessage(NLMSG_ERROR, nlmsgerr{error, request.header});
  }
  reply.sendTo(file);
  return size;
}

}  // namespace moonquake::lockstep
