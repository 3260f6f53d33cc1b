#pragma once

#include <moonquake/status.h>
#include <moonquake/verbs.h>

#include <optional>

namespace moonquake::rdma {

/// The address at which a NIC's port can be reached now. A GID can come back at another index, so
/// this is never cached.
struct PortAddress {
  ibv_gid gid{};
  int gid_index = 0;
  std::uint16_t lid = 0;
  ibv_mtu mtu{};
  bool needs_grh = false;  ///< Whether packets need a global route header, as on RoCE.

  /// Two addresses are equal if a QP that was made for one works on the other.
  bool operator==(const PortAddress& other) const;
};

/// A port's address, or the reason why it has none.
struct PortQueryResult {
  Status status;
  /// The errno of a query that failed. It is 0 if the port is merely down or has no GID.
  int error = 0;
  PortAddress port{};
};

PortQueryResult queryPortAddress(Verbs& verbs, ibv_context* context, std::uint8_t port_num,
                                 std::optional<int> gid_index);

/// Returns whether the device has been removed, after which every call on it fails with EIO. One
/// EIO is no proof, because a driver also returns that when a firmware command fails.
bool deviceRemoved(Verbs& verbs, ibv_context* context);

/// Makes a status whose message is "call: description of the errno".
Status verbsError(std::string_view call, int error);

}  // namespace moonquake::rdma
