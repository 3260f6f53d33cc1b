#include "engine/transports/rdma/port_address.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "engine/util/text/errno_text.h"

namespace moonquake::rdma {
namespace {

constexpr int kBestRank = 3;

/// RoCE v2 can be routed, and of its addresses the IPv4 one is the likeliest to be.
int rankOf(const ibv_gid_entry& entry) {
  if (entry.gid_type == IBV_GID_TYPE_IB) return kBestRank;
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return 0;
  constexpr std::array<std::uint8_t, 12> kIpv4Prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), entry.gid.raw)) return kBestRank;
  const bool link_local = entry.gid.raw[0] == 0xfe && entry.gid.raw[1] == 0x80;
  return link_local ? 1 : 2;
}

}  // namespace

bool deviceRemoved(Verbs& verbs, ibv_context* context) {
  constexpr std::uint8_t kFirstPort = 1;
  ibv_port_attr port{};
  ibv_device_attr device{};
  return verbs.queryPort(context, kFirstPort, &port) == EIO &&
         verbs.queryDevice(context, &device) == EIO;
}

Status verbsError(std::string_view call, int error) {
  return Status::Unavailable(errorText(error)).withContext(call);
}

bool Port::operator==(const Port& other) const {
  return std::ranges::equal(gid.raw, other.gid.raw) && gid_index == other.gid_index &&
         lid == other.lid && mtu == other.mtu;
}

PortReading readPort(Verbs& verbs, ibv_context* context, std::uint8_t number,
                     std::optional<int> gid_index) {
  ibv_port_attr attr{};
  if (const int error = verbs.queryPort(context, number, &attr); error != 0) {
    return {verbsError("query_port", error), error};
  }
  if (attr.state != IBV_PORT_ACTIVE) return {Status::Unavailable("the port is down")};
  Port port;
  port.lid = attr.lid;
  port.mtu = attr.active_mtu;
  port.routed = attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
                (attr.flags & IBV_QPF_GRH_REQUIRED) != 0 || gid_index.has_value();

  int best = -1;
  const int end = gid_index ? *gid_index + 1 : attr.gid_tbl_len;
  for (int index = gid_index.value_or(0); index < end && best < kBestRank; ++index) {
    ibv_gid_entry entry{};
    const int error = verbs.queryGid(context, number, index, &entry);
    if (error == ENODATA) continue;
    if (error != 0) return {verbsError("query_gid", error), error};
    if (rankOf(entry) <= best) continue;
    best = rankOf(entry);
    port.gid = entry.gid;
    port.gid_index = index;
  }
  if (best < 0) return {Status::Unavailable("the port has no usable GID")};
  return {.port = port};
}

}  // namespace moonquake::rdma
