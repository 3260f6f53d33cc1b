// The timing of both networks: bandwidth, latency, order, and the rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "harness/sim/event_scheduler.h"
#include "harness/sim/fault_rules.h"
#include "harness/sim/random.h"
#include "harness/sim/ring_queue.h"

namespace moonquake::sim {

class Room;

/// Where a host meets a network. It is full duplex, and all its lanes share each direction.
struct Port {
  Path::End place;
  std::string name;  ///< For the trace.
  TimePoint sends_until{};
  TimePoint receives_until{};
};

/// An ordered way from one port to another. It handles sizes and times alone: its owner queues the
/// packets themselves, and is told when the oldest is due.
class Lane {
 public:
  /// Called once for each `send`, in order. It may destroy the lane.
  using Handler = std::function<void(const Rules::Fate&)>;

  Lane(Room& room, Port& from, Port& to, Traffic traffic, Random random, Handler on_due);
  ~Lane();

  /// For `count` packets that travel together. Returns when they will have left the sender.
  TimePoint send(std::size_t bytes, std::uint32_t count);
  const Path& path() const { return path_; }
  bool idle() const { return packets_.empty(); }

 private:
  struct Packet {
    TimePoint due;  ///< Its arrival at the far port; once it has arrived, its delivery.
    Duration length;
    std::uint32_t bytes;
    std::uint32_t count;
    Rules::Fate fate;
  };

  void advance();
  bool keepsFirst();
  void admit(Packet& packet);
  void rearm();

  Room& room_;
  Port& from_;
  Port& to_;
  Path path_;
  Random random_;
  Handler on_due_;
  Alarm alarm_;
  Fifo<Packet> packets_;
  std::size_t arrived_ = 0;   ///< The first so many have reached the far port.
  std::uint64_t ticket_ = 0;  ///< Set while a rule keeps the first one.
  TimePoint kept_until_{};    ///< At the latest, while there is a ticket.
};

}  // namespace moonquake::sim
