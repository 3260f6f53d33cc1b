// The RDMA network: a full mesh between NICs, whose links are made when they are first used.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <map>

#include "harness/sim/link_direction.h"
#include "harness/sim/ring_queue.h"

namespace moonquake::sim {

class Host;

class Wire final : public SoftWire {
 public:
  explicit Wire(Room& room) : room_(room) {}

  /// Plugs in one NIC of the host's device.
  void attach(Host& host, int nic, const SoftGid& gid);

  /// A packet for a GID that nobody has vanishes.
  TimePoint send(SoftPacket packet) override;

 private:
  struct Nic;

  struct Link {
    Link(Room& room, Nic& from, Nic& to);
    void deliver(const Rules::Fate& fate);
    void arrive(const SoftPacket& packet, bool lost);

    Nic& receiver;
    Fifo<SoftPacket> packets;
    Lane lane;
  };

  struct Nic {
    Host& host;
    Port port;
    std::map<SoftGid, Link> links{};  ///< By destination.
  };

  Room& room_;
  std::map<SoftGid, Nic> nics_;  ///< By first GID, as are the links.
};

}  // namespace moonquake::sim
