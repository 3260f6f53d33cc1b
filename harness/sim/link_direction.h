// The timing model of the RDMA network and the stream network: bandwidth, latency, ordering and
// fault rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "engine/util/random.h"
#include "faultproxy/network_faults/fault_rule_table.h"
#include "harness/sim/event_scheduler.h"
#include "harness/sim/ring_queue.h"

namespace moonquake::sim {

class Simulation;

/// A host's full-duplex attachment to a network. All links through it share the bandwidth of each
/// direction.
struct EthernetPort {
  NetworkEnd path_end;
  std::string name;  ///< It names the port in the event trace.
  TimePoint tx_busy_until{};
  TimePoint rx_busy_until{};
};

/// One direction of a link between two ports, which delivers in order. It models only sizes and
/// times: its owner queues the packets themselves, and is called back when the oldest is due.
class LinkDirection {
 public:
  /// It is called once for each `send`, in order. It may destroy the link.
  using Handler = std::function<void(const PacketOutcome&)>;

  LinkDirection(Simulation& simulation, EthernetPort& from, EthernetPort& to, TrafficKind traffic,
                Random random, Handler on_delivery);
  ~LinkDirection();

  /// Sends `count` packets that travel together, and returns when they will have left the sender.
  TimePoint send(std::size_t bytes, std::uint32_t count);
  const NetworkPath& path() const { return path_; }
  bool idle() const { return packets_.empty(); }

 private:
  struct Packet {
    /// When it arrives at the receiving port or, once it has arrived, when it is delivered.
    TimePoint due;
    Duration serialization_time;
    std::uint32_t bytes;
    std::uint32_t count;
    PacketOutcome outcome;
  };

  void advance();
  bool holdsBackFirst();
  void onArrival(Packet& packet);
  void rearm();

  Simulation& simulation_;
  EthernetPort& from_;
  EthernetPort& to_;
  NetworkPath path_;
  Random random_;
  Handler on_delivery_;
  Alarm alarm_;
  RingQueue<Packet> packets_;
  /// How many packets at the front of the queue have reached the receiving port.
  std::size_t arrived_ = 0;
  std::uint64_t waiter_id_ = 0;  ///< It is not 0 while a rule holds back the first packet.
  /// The latest time at which a packet that is held back is checked again.
  TimePoint held_until_{};
};

}  // namespace moonquake::sim
