// The single port of a software NIC: its link state, its GID, and the rate at which the wire takes
// its packets.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/internal/soft_wire.h>

#include <cstdint>

namespace moonquake::soft {

class SoftPort {
 public:
  SoftPort(SoftWire& wire, const SoftGid& gid, std::uint32_t mtu)
      : wire_(wire), gid_(gid), mtu_(mtu) {}

  bool up() const { return up_; }
  void setUp(bool up) { up_ = up; }

  const SoftGid& gid() const { return gid_; }
  /// Counts GID changes. An entry of the GID table is valid for one generation.
  std::uint64_t gidGeneration() const { return gid_generation_; }
  void changeGid(const SoftGid& gid);
  bool hasGidAt(int index) const;

  ibv_port_attr attributes() const;
  int queryGid(int index, ibv_gid_entry& entry) const;

  /// Returns false if the link is down, or if the train's packets exceed the port's MTU.
  bool canCarry(const SoftPacket& packet) const;
  void send(SoftPacket packet, TimePoint now);
  TimePoint freeAt() const { return free_at_; }
  /// Returns the payload limit for the next packet train.
  std::uint32_t maxTrainBytes() const;

 private:
  SoftWire& wire_;
  SoftGid gid_;
  std::uint64_t gid_generation_ = 0;
  std::uint32_t mtu_;
  bool up_ = true;
  TimePoint free_at_ = TimePoint::min();
  std::int64_t picoseconds_per_byte_ = 80;  ///< The wire's last measured rate; at first, 100 Gb/s.
};

}  // namespace moonquake::soft
