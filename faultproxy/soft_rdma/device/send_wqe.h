// A posted send work request, as the device keeps it.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "faultproxy/soft_rdma/device/rc_protocol.h"

namespace moonquake::soft {

struct SendWork {
  /// False if `ibv_post_send` refuses it, on a QP with these capacities.
  static bool acceptable(const ibv_send_wr& request, const ibv_qp_cap& cap);

  /// Copies the list of buffers, or for inline data the bytes themselves.
  explicit SendWork(const ibv_send_wr& request);

  bool isRead() const { return opcode == IBV_WR_RDMA_READ; }
  bool isSend() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
  bool hasImmediate() const {
    return opcode == IBV_WR_RDMA_WRITE_WITH_IMM || opcode == IBV_WR_SEND_WITH_IMM;
  }
  bool has(unsigned flag) const { return (flags & flag) != 0; }

  std::uint64_t id;
  ibv_wr_opcode opcode;
  unsigned flags;
  std::uint32_t immediate = 0;
  std::uint64_t remote_addr = 0;
  std::uint32_t rkey = 0;
  std::uint32_t length = 0;
  std::vector<ibv_sge> sges;
  std::vector<std::byte> inline_data;
  Psn first_psn = 0;
  Psn end_psn = 0;
  /// A local error, which is reported once the work ahead of this has completed.
  ibv_wc_status error = IBV_WC_SUCCESS;
};

}  // namespace moonquake::soft
