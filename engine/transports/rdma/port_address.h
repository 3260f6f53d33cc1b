#pragma once

#include <moonquake/status.h>
#include <moonquake/verbs.h>

#include <optional>

namespace moonquake::rdma {

/// How a NIC can be reached now. A GID can come back at another index, so this is never cached.
struct Port {
  ibv_gid gid{};
  int gid_index = 0;
  std::uint16_t lid = 0;
  ibv_mtu mtu{};
  bool routed = false;  ///< Whether packets need the GID, as on Ethernet.

  /// Whether a QP that was made for one works on the other.
  bool operator==(const Port& other) const;
};

/// Either the port, or why there is none.
struct PortReading {
  Status status;
  int error = 0;  ///< Of a query that failed. With none, the port is down or has no address.
  Port port{};
};

PortReading readPort(Verbs& verbs, ibv_context* context, std::uint8_t number,
                     std::optional<int> gid_index);

/// Every call on such a device fails with EIO. One EIO is no proof, since a driver also gives that
/// for a command that the firmware has failed.
bool deviceRemoved(Verbs& verbs, ibv_context* context);

/// "call: what the errno means".
Status verbsError(std::string_view call, int error);

}  // namespace moonquake::rdma
