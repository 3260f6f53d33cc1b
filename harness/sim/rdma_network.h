// The simulated RDMA network: a full mesh between NICs, whose links are created on first use.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <map>

#include "harness/sim/link_direction.h"
#include "harness/sim/ring_queue.h"

namespace moonquake::sim {

class SimHost;

class RdmaNetwork final : public SoftWire {
 public:
  explicit RdmaNetwork(Simulation& simulation) : simulation_(simulation) {}

  /// Connects one NIC of the host's device to the network.
  void attach(SimHost& host, int nic, const SoftGid& gid);

  /// A packet for a GID that no NIC has is dropped.
  TimePoint send(SoftPacket packet) override;

 private:
  struct Nic;

  /// The packets in flight from one NIC to another.
  struct Link {
    Link(Simulation& simulation, Nic& from, Nic& to);
    /// Returns when the train has left the NIC. Under a throttle it travels as several bursts.
    TimePoint send(SoftPacket train);
    void deliver(const PacketOutcome& outcome);
    void deliverPart(const SoftPacket& packet, bool lost);

    Nic& receiver;
    RingQueue<SoftPacket> packets;
    LinkDirection timing;
  };

  struct Nic {
    SimHost& host;
    EthernetPort port;
    std::map<SoftGid, Link> links{};  ///< They are keyed by the destination's original GID.
  };

  Simulation& simulation_;
  std::map<SoftGid, Nic> nics_;  ///< They are keyed by their original GID.
};

}  // namespace moonquake::sim
