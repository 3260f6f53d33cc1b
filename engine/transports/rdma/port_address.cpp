#include "engine/transports/rdma/port_address.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "engine/util/text/errno_text.h"

namespace moonquake::rdma {
namespace {

constexpr int kBestGidRank = 3;

/// Prefers RoCE v2 because it is routable, and among its GIDs the IPv4-mapped one, which is the
/// most likely to be routed.
int gidRank(const ibv_gid_entry& entry) {
  if (entry.gid_type == IBV_GID_TYPE_IB) return kBestGidRank;
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return 0;
  if (isIpv4Mapped(entry.gid.raw)) return kBestGidRank;
  const bool link_local = entry.gid.raw[0] == 0xfe && entry.gid.raw[1] == 0x80;
  return link_local ? 1 : 2;
}

/// Completes `port` with the index of a P_Key of the partition. A scan prefers full membership,
/// since two limited members cannot talk to each other.
PortQueryResult findPkey(Verbs& verbs, ibv_context* context, std::uint8_t port_num,
                         int table_length, const Partition& partition, PortAddress port) {
  constexpr std::uint16_t kFullMember = 0x8000;
  const std::uint16_t full = partition.pkey.value_or(0) | kFullMember;
  // Each read may be a firmware command, so an entry that was found earlier is not searched again.
  std::uint16_t entry = 0;
  if (partition.index != 0 && verbs.queryPkey(context, port_num, partition.index, &entry) == 0 &&
      (entry | kFullMember) == full) {
    port.pkey_index = partition.index;
    return {.port = port};
  }
  bool found = false;
  for (int index = 0; index < table_length && entry != full; ++index) {
    if (const int error = verbs.queryPkey(context, port_num, index, &entry); error != 0) {
      return {verbsError("query_pkey", error), error};
    }
    if ((entry | kFullMember) != full) continue;
    found = true;
    port.pkey_index = index;
  }
  if (found) return {.port = port};
  return {Status::NotFound(fmt::format(
      "the port's P_Key table lacks partition {:#06x}, which transports/rdma/pkey names", full))};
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

bool PortAddress::operator==(const PortAddress& other) const {
  return std::ranges::equal(gid.raw, other.gid.raw) && gid_index == other.gid_index &&
         lid == other.lid && pkey_index == other.pkey_index && mtu == other.mtu;
}

PortQueryResult queryPortAddress(Verbs& verbs, ibv_context* context, std::uint8_t port_num,
                                 std::optional<int> gid_index, const Partition& partition) {
  ibv_port_attr attr{};
  if (const int error = verbs.queryPort(context, port_num, &attr); error != 0) {
    return {verbsError("query_port", error), error};
  }
  if (attr.state != IBV_PORT_ACTIVE) return {Status::Unavailable("the port is down")};
  PortAddress port;
  port.lid = attr.lid;
  port.mtu = attr.active_mtu;
  port.active_width = attr.active_width;
  port.active_speed = attr.active_speed;
  port.needs_grh = attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
                   (attr.flags & IBV_QPF_GRH_REQUIRED) != 0 || gid_index.has_value();

  int best = -1;
  const int end = gid_index ? *gid_index + 1 : attr.gid_tbl_len;
  for (int index = gid_index.value_or(0); index < end && best < kBestGidRank; ++index) {
    ibv_gid_entry entry{};
    const int error = verbs.queryGid(context, port_num, index, &entry);
    if (error == ENODATA) continue;
    if (error != 0) return {verbsError("query_gid", error), error};
    if (gidRank(entry) <= best) continue;
    best = gidRank(entry);
    port.gid = entry.gid;
    port.gid_index = index;
  }
  if (best < 0) return {Status::Unavailable("the port has no usable GID")};
  if (!partition.pkey) {
    port.pkey_index = partition.index;
  } else if (attr.link_layer != IBV_LINK_LAYER_ETHERNET) {
    return findPkey(verbs, context, port_num, attr.pkey_tbl_len, partition, port);
  }
  return {.port = port};
}

}  // namespace moonquake::rdma
