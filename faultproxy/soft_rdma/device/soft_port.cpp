#include "faultproxy/soft_rdma/device/soft_port.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "faultproxy/soft_rdma/device/rc_protocol.h"

namespace moonquake::soft {
namespace {

// A packet train is acknowledged only once all of it has arrived, and it delays the ACKs behind it.
// So its duration is bounded as well as its size, or a slow link would look like a dead one.
constexpr std::int64_t kMaxTrainPicoseconds = 100'000'000;

// InfiniBand's codes for the physical port state, and for a 4x link at 25 Gb/s a lane.
constexpr std::uint8_t kPhysicalDisabled = 3;
constexpr std::uint8_t kPhysicalLinkUp = 5;
constexpr std::uint8_t kWidth4x = 2;
constexpr std::uint8_t kSpeedEdr = 32;

}  // namespace

void SoftPort::changeGid(const SoftGid& gid) {
  gid_ = gid;
  ++gid_generation_;
}

/// As on a ConnectX, an address has two GID entries: RoCE v1, then RoCE v2.
bool SoftPort::hasGidAt(int index) const {
  return index / 2 == static_cast<int>(gid_generation_ % (kGidTableSize / 2));
}

ibv_port_attr SoftPort::attributes() const {
  ibv_port_attr attr{};
  attr.state = up_ ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attr.phys_state = up_ ? kPhysicalLinkUp : kPhysicalDisabled;
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu_ / 128));
  attr.gid_tbl_len = kGidTableSize;
  attr.pkey_tbl_len = 1;
  attr.max_msg_sz = kMaxMessageBytes;
  attr.active_width = kWidth4x;
  attr.active_speed = kSpeedEdr;
  attr.link_layer = IBV_LINK_LAYER_ETHERNET;
  attr.flags = IBV_QPF_GRH_REQUIRED;
  return attr;
}

int SoftPort::queryGid(int index, ibv_gid_entry& entry) const {
  if (index < 0 || index >= kGidTableSize) return EINVAL;
  if (!hasGidAt(index)) return ENODATA;
  entry = {};
  std::copy(gid_.begin(), gid_.end(), entry.gid.raw);
  entry.gid_index = index;
  entry.port_num = kPortNum;
  entry.gid_type = index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
  return 0;
}

bool SoftPort::canCarry(const SoftPacket& packet) const {
  return up_ && std::min<std::size_t>(packet.payload.size(), packet.mtu) <= mtu_;
}

void SoftPort::send(SoftPacket packet, TimePoint now) {
  const auto bytes = static_cast<std::int64_t>(packet.wireBytes());
  if (!canCarry(packet)) {
    free_at_ = now + Duration(bytes * picoseconds_per_byte_ / 1000);
    return;
  }
  const bool long_enough_to_time = packet.payload.size() >= packet.mtu;
  free_at_ = std::max(now, wire_.send(std::move(packet)));
  if (long_enough_to_time) {
    picoseconds_per_byte_ = std::max<std::int64_t>(1, (free_at_ - now).count() * 1000 / bytes);
  }
}

std::uint32_t SoftPort::maxTrainBytes() const {
  return std::min(kMaxTrainBytes, kMaxTrainPicoseconds / picoseconds_per_byte_);
}

}  // namespace moonquake::soft
