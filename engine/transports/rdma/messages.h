// The RDMA transport's requests on the control channel.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "engine/control/messages.h"

namespace moonquake::rdma {

/// All that one end of a reliable connection must know of the other.
struct QpAddress {
  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;
  std::uint32_t qp_number = 0;
  std::uint32_t first_psn = 0;
  std::uint8_t mtu = 0;           ///< An `ibv_mtu`. Both ends use the smaller.
  std::uint8_t reads_served = 0;  ///< At once.

  static auto fields(auto& m) {
    return std::tie(m.gid, m.lid, m.qp_number, m.first_psn, m.mtu, m.reads_served);
  }
};

/// Memory that holds nothing, to which a rail writes before it is trusted with data.
struct ProbeTarget {
  std::uint64_t address = 0;
  std::uint32_t length = 0;
  std::uint32_t rkey = 0;

  static auto fields(auto& m) { return std::tie(m.address, m.length, m.rkey); }
};

struct PeerNics {
  std::uint32_t count = 0;
  /// How often one has been opened again. Keys from before that may be void.
  std::uint64_t reopenings = 0;

  static auto fields(auto& m) { return std::tie(m.count, m.reopenings); }
};

struct Connect {
  static constexpr MessageType kType = MessageType::kRdmaConnect;
  std::uint64_t connection = 0;
  std::uint32_t nic = 0;  ///< The target takes it modulo its number of NICs.
  QpAddress from;
  static auto fields(auto& m) { return std::tie(m.connection, m.nic, m.from); }

  struct Reply {
    PeerNics nics;
    std::string error;  ///< Not a refusal, so that the initiator still learns of the other NICs.
    QpAddress to;
    ProbeTarget probe;
    std::uint32_t other_peers = 0;  ///< That the target has a session with.
    static auto fields(auto& m) { return std::tie(m.nics, m.error, m.to, m.probe, m.other_peers); }
  };
};

/// A buffer is registered with a NIC in chunks, each no larger than that device allows.
struct NicKeys {
  std::uint64_t chunk_bytes = 0;
  std::vector<std::uint32_t> rkeys;  ///< None while that NIC does not have it.

  static auto fields(auto& m) { return std::tie(m.chunk_bytes, m.rkeys); }
};

/// Validates a registration with its owner. It is refused if the registration is gone.
struct AskKeys {
  static constexpr MessageType kType = MessageType::kRdmaKeys;
  std::uint64_t region = 0;
  static auto fields(auto& m) { return std::tie(m.region); }

  struct Reply {
    std::uint64_t base = 0;
    std::vector<NicKeys> nics;
    std::vector<std::uint8_t> detours{};  ///< As Topology gives them.
    std::int32_t flush_gpu = -1;  ///< Unless -1, a write is complete only after a Flush of this.
    static auto fields(auto& m) { return std::tie(m.base, m.nics, m.detours, m.flush_gpu); }
  };
};

/// After the reply, these GPUs show all that NICs had written to them.
struct Flush {
  static constexpr MessageType kType = MessageType::kRdmaFlush;
  std::vector<std::int32_t> gpus;
  static auto fields(auto& m) { return std::tie(m.gpus); }

  using Reply = Empty;
};

}  // namespace moonquake::rdma
