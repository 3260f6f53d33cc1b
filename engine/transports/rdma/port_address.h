#pragma once

#include <moonquake/status.h>
#include <moonquake/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace moonquake::rdma {

/// The address at which a NIC's port can be reached now.
struct PortAddress {
  ibv_gid gid{};
  int gid_index = 0;
  std::uint16_t lid = 0;
  std::uint16_t pkey_index = 0;
  ibv_mtu mtu{};
  bool needs_grh = false;  ///< Whether packets need a global route header, as on RoCE.
  /// The link's width and speed, as codes from the InfiniBand specification's PortInfo.
  std::uint8_t active_width = 0;
  std::uint8_t active_speed = 0;

  /// Two addresses are equal if a QP that was made for one works on the other.
  bool operator==(const PortAddress& other) const;
};

inline bool isIpv4Mapped(std::span<const std::uint8_t, 16> gid) {
  constexpr std::array<std::uint8_t, 12> kPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::ranges::equal(gid.first<kPrefix.size()>(), kPrefix);
}

/// Returns a GID without the bytes that only name a host: the last of an IPv4 address, and the last
/// eight of any other.
inline std::span<const std::uint8_t> subnetOf(std::span<const std::uint8_t, 16> gid) {
  return gid.first(isIpv4Mapped(gid) ? 15 : 8);
}

/// A port's address, or the reason why it has none.
struct PortQueryResult {
  Status status;
  /// The errno of a query that failed. It is 0 if the port is merely down, has no GID or is not in
  /// the partition.
  int error = 0;
  PortAddress port{};
};

/// Names an InfiniBand partition.
struct Partition {
  /// If set, it is looked up in the port's table, whatever its membership bit. RoCE ports have no
  /// partitions, and ignore it.
  std::optional<std::uint16_t> pkey{};
  /// The index in the P_Key table. With `pkey`, it is only the entry that is read first.
  std::uint16_t index = 0;
};

PortQueryResult queryPortAddress(Verbs& verbs, ibv_context* context, std::uint8_t port_num,
                                 std::optional<int> gid_index, const Partition& partition = {});

/// Returns whether the device has been removed, after which every call on it fails with EIO. One
/// EIO is no proof, because a driver also returns that when a firmware command fails.
bool deviceRemoved(Verbs& verbs, ibv_context* context);

/// Makes a status whose message is "call: description of the errno".
Status verbsError(std::string_view call, int error);

}  // namespace moonquake::rdma
