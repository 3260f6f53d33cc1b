// Sockets that carry packet trains between processes, in order, with one message for each train.
//
// A NIC listens on a name in Linux's abstract socket namespace, which needs no file and is free
// again as soon as its process ends. Such names have no permissions, so each end checks that the
// other runs as the same user.
#pragma once

#include <moonquake/internal/soft_wire.h>

#include <string_view>

#include "engine/util/file_descriptor.h"

namespace moonquake::soft {

inline constexpr std::size_t kMaxFabricName = 40;

/// Returns the fabric's identity of a NIC: its GID with the first byte of the IPv4 address cleared.
constexpr SoftGid nicIdOf(SoftGid gid) {
  gid[12] = 0;
  return gid;
}

// Nothing here blocks. These three set errno when they return no socket: EACCES if the peer is
// another user's, and ECONNREFUSED if no NIC has the GID.
FileDescriptor listenOnGid(std::string_view fabric, const SoftGid& gid);
FileDescriptor connectToGid(std::string_view fabric, const SoftGid& gid);
FileDescriptor acceptSameUser(const FileDescriptor& listener);

/// Returns false if the socket is full or its peer has gone.
bool sendTrain(const FileDescriptor& socket, const SoftPacket& packet);

class PacketTrainReader {
 public:
  enum Result : std::uint8_t { kTrain, kWouldBlock, kClosed };

  /// A message that no device could have sent gives kClosed.
  Result read(const FileDescriptor& socket, SoftPacket& packet);

 private:
  /// Sized for the largest train, since the size is known only after the read.
  SoftPayload buffer_;
};

}  // namespace moonquake::soft
