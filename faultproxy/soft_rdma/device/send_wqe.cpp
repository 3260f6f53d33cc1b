#include "faultproxy/soft_rdma/device/send_wqe.h"

#include <span>

#include "faultproxy/soft_rdma/device/soft_mr.h"

namespace moonquake::soft {
namespace {

std::span<const ibv_sge> sgesOf(const ibv_send_wr& request) {
  return {request.sg_list, static_cast<std::size_t>(request.num_sge)};
}

}  // namespace

bool SendWork::acceptable(const ibv_send_wr& request, const ibv_qp_cap& cap) {
  if (static_cast<std::uint32_t>(request.num_sge) > cap.max_send_sge) return false;
  const bool is_inline = (request.send_flags & IBV_SEND_INLINE) != 0;
  switch (request.opcode) {
    case IBV_WR_RDMA_READ:
      return !is_inline;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
      return !is_inline || totalLength(sgesOf(request)) <= cap.max_inline_data;
    default:
      return false;
  }
}

SendWork::SendWork(const ibv_send_wr& request)
    : id(request.wr_id), opcode(request.opcode), flags(request.send_flags) {
  if (hasImmediate()) immediate = request.imm_data;
  if (!isSend()) {
    remote_addr = request.wr.rdma.remote_addr;
    rkey = request.wr.rdma.rkey;
  }
  const std::uint64_t total = totalLength(sgesOf(request));
  if (total > kMaxMessageBytes) {
    error = IBV_WC_LOC_LEN_ERR;
    return;
  }
  length = total;
  for (const ibv_sge& sge : sgesOf(request)) {
    if (sge.length == 0) continue;
    if (has(IBV_SEND_INLINE)) {
      const auto* bytes = reinterpret_cast<const std::byte*>(sge.addr);
      inline_data.insert(inline_data.end(), bytes, bytes + sge.length);
    } else {
      sges.push_back(sge);
    }
  }
}

}  // namespace moonquake::soft
