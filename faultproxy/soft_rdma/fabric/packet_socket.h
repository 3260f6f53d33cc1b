// Sockets that carry trains between processes: one message for each, in order.
//
// A NIC listens on a name in Linux's abstract socket namespace, which needs no file and is free
// again the moment that its process ends. Such names have no permissions, so each end checks that
// the other is the same user.
#pragma once

#include <moonquake/internal/soft_wire.h>

#include <string_view>

#include "faultproxy/soft_rdma/fabric/owned_fd.h"

namespace moonquake::soft {

inline constexpr std::size_t kMaxFabricName = 40;

/// What the fabric knows a NIC by: its GID, less the first byte of the IPv4 address.
constexpr SoftGid nicOf(SoftGid gid) {
  gid[12] = 0;
  return gid;
}

// Nothing here blocks. These three leave errno set when they give no socket: EACCES for another
// user's, and ECONNREFUSED if no NIC has the address.
OwnedFd listenAs(std::string_view fabric, const SoftGid& gid);
OwnedFd connectTo(std::string_view fabric, const SoftGid& gid);
OwnedFd acceptFrom(const OwnedFd& listener);

/// False if the socket is full or its peer has gone.
bool sendTrain(const OwnedFd& socket, const SoftPacket& packet);

class TrainReader {
 public:
  enum Result : std::uint8_t { kTrain, kNothingYet, kEnd };

  /// A message that no device could have sent is the socket's end.
  Result read(const OwnedFd& socket, SoftPacket& packet);

 private:
  SoftPayload space_;  ///< For the largest train, since the size is known only after the read.
};

}  // namespace moonquake::soft
