// A NIC's one port: its link, its address, and the pace at which the wire takes its packets.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/internal/soft_wire.h>

#include <cstdint>

namespace moonquake::soft {

class Port {
 public:
  Port(SoftWire& wire, const SoftGid& gid, std::uint32_t mtu) : wire_(wire), gid_(gid), mtu_(mtu) {}

  bool up() const { return up_; }
  void setUp(bool up) { up_ = up; }

  const SoftGid& gid() const { return gid_; }
  /// Counts changes of address. An entry of the GID table is good for one generation.
  std::uint64_t gidGeneration() const { return gid_generation_; }
  void changeGid(const SoftGid& gid);
  bool hasGidAt(int index) const;

  ibv_port_attr attributes() const;
  int queryGid(int index, ibv_gid_entry& entry) const;

  /// False if the link is down, or the train's packets are too large for it.
  bool carries(const SoftPacket& packet) const;
  void send(SoftPacket packet, TimePoint now);
  TimePoint freeAt() const { return free_at_; }
  /// The most payload for the next train.
  std::uint32_t trainLimit() const;

 private:
  SoftWire& wire_;
  SoftGid gid_;
  std::uint64_t gid_generation_ = 0;
  std::uint32_t mtu_;
  bool up_ = true;
  TimePoint free_at_ = TimePoint::min();
  std::int64_t picoseconds_per_byte_ = 80;  ///< As the wire last showed it; at first, 100 Gb/s.
};

}  // namespace moonquake::soft
