#include "faultproxy/soft_rdma/device/rc_requester.h"

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "faultproxy/soft_rdma/device/soft_mr.h"
#include "faultproxy/soft_rdma/device/soft_nic.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"

namespace moonquake::soft {
namespace {

std::span<const ibv_sge> sgesOf(const ibv_send_wr& wr) {
  return {wr.sg_list, static_cast<std::size_t>(wr.num_sge)};
}

}  // namespace

bool SendWqe::isValid(const ibv_send_wr& wr, const ibv_qp_cap& cap) {
  if (static_cast<std::uint32_t>(wr.num_sge) > cap.max_send_sge) return false;
  const bool is_inline = (wr.send_flags & IBV_SEND_INLINE) != 0;
  switch (wr.opcode) {
    case IBV_WR_RDMA_READ:
      return !is_inline;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
      return !is_inline || totalLength(sgesOf(wr)) <= cap.max_inline_data;
    default:
      return false;
  }
}

SendWqe::SendWqe(const ibv_send_wr& wr) : id(wr.wr_id), opcode(wr.opcode), flags(wr.send_flags) {
  if (hasImmediate()) immediate = wr.imm_data;
  if (!isSend()) {
    remote_addr = wr.wr.rdma.remote_addr;
    rkey = wr.wr.rdma.rkey;
  }
  const std::uint64_t total = totalLength(sgesOf(wr));
  if (total > kMaxMessageBytes) {
    error = IBV_WC_LOC_LEN_ERR;
    return;
  }
  length = total;
  for (const ibv_sge& sge : sgesOf(wr)) {
    if (sge.length == 0) continue;
    if (hasFlag(IBV_SEND_INLINE)) {
      const auto* bytes = reinterpret_cast<const std::byte*>(sge.addr);
      inline_data.insert(inline_data.end(), bytes, bytes + sge.length);
    } else {
      sges.push_back(sge);
    }
  }
}

namespace {

using Kind = SoftPacket::Kind;

/// The most bytes that a QP leaves unacknowledged. This bounds the memory of a wire that holds
/// packets back.
constexpr Psn kWindowBytes = 16 << 20;
constexpr int kRnrRetryForever = 7;

ibv_wc_opcode completionOpcode(const SendWqe& wqe) {
  if (wqe.isRead()) return IBV_WC_RDMA_READ;
  return wqe.isSend() ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
}

Kind requestKind(const SendWqe& wqe) {
  if (wqe.isRead()) return Kind::kReadRequest;
  return wqe.isSend() ? Kind::kSend : Kind::kWrite;
}

}  // namespace

void RcRequester::start() {
  unacked_psn_ = next_psn_ = unsent_psn_ = unassigned_psn_ = qp_.attributes().sq_psn;
}

int RcRequester::post(const ibv_send_wr& wr, bool sq_sig_all) {
  const ibv_qp_cap& cap = qp_.attributes().cap;
  if (!SendWqe::isValid(wr, cap)) return EINVAL;
  if (completed_wqes_ + queue_.size() - *sq_tail_ >= cap.max_send_wr) return ENOMEM;
  SendWqe& wqe = queue_.emplace_back(wr);
  if (sq_sig_all) wqe.flags |= IBV_SEND_SIGNALED;
  wqe.first_psn = unassigned_psn_;
  wqe.end_psn = unassigned_psn_ += packetsFor(wqe.length, qp_.mtu());
  if (qp_.attributes().qp_state == IBV_QPS_RTS) reportLocalError();
  return 0;
}

void RcRequester::flush() {
  while (!queue_.empty()) completeHead(IBV_WC_WR_FLUSH_ERR);
  deadline_ = kNever;
}

bool RcRequester::ready() const {
  if (in_rnr_wait_ || cursor_ == queue_.size()) return false;
  const SendWqe& wqe = queue_[cursor_];
  const int max_reads = std::max<int>(1, qp_.attributes().max_rd_atomic);
  if (wqe.isRead() && reads_in_flight_ >= max_reads) return false;
  if (wqe.hasFlag(IBV_SEND_FENCE) && reads_in_flight_ > 0) return false;
  return wqe.error == IBV_WC_SUCCESS && (next_psn_ - unacked_psn_) * qp_.mtu() < kWindowBytes;
}

std::optional<SoftPacket> RcRequester::nextPacket(std::uint32_t max_train_bytes) {
  if (!ready()) return std::nullopt;
  SendWqe& wqe = queue_[cursor_];
  SoftPacket packet = qp_.makePacket(requestKind(wqe), next_psn_);
  packet.offset = (next_psn_ - wqe.first_psn) * qp_.mtu();
  packet.length = wqe.length;
  packet.remote_addr = wqe.remote_addr;
  packet.rkey = wqe.rkey;
  packet.has_immediate = wqe.hasImmediate();
  packet.immediate = wqe.immediate;

  if (!qp_.hasValidGid()) {
    wqe.error = IBV_WC_LOC_QP_OP_ERR;
  } else if (!wqe.isRead() && !loadPayload(wqe, max_train_bytes, packet)) {
    wqe.error = IBV_WC_LOC_PROT_ERR;
  }
  if (wqe.error != IBV_WC_SUCCESS) {
    reportLocalError();
    return std::nullopt;
  }

  // A read request is one packet, but consumes the PSNs of all its response packets.
  next_psn_ = wqe.isRead() ? wqe.end_psn : next_psn_ + packet.count;
  unsent_psn_ = std::max(unsent_psn_, next_psn_);
  if (next_psn_ == wqe.end_psn) ++cursor_;
  if (wqe.isRead()) ++reads_in_flight_;
  return packet;
}

/// Fills the train with as many packets as can be read from memory. Returns false if not even the
/// first can.
bool RcRequester::loadPayload(const SendWqe& wqe, std::uint32_t max_train_bytes,
                              SoftPacket& packet) {
  if (wqe.length == 0) return true;
  SoftPayload& payload = packet.payload;
  payload = SoftPayload(trainBytes(wqe.length - packet.offset, max_train_bytes, packet.mtu));
  if (wqe.hasFlag(IBV_SEND_INLINE)) {
    std::copy_n(&wqe.inline_data[packet.offset], payload.size(), payload.bytes().data());
  } else {
    payload.truncate(gather(qp_.pd(), wqe.sges, packet.offset, packet.mtu, payload.bytes()));
  }
  packet.count = packetsFor(payload.size(), packet.mtu);
  return payload.size() > 0;
}

void RcRequester::onSent(TimePoint when) {
  if (deadline_ == kNever) startAckTimer(when);
}

void RcRequester::receive(const SoftPacket& packet, TimePoint now) {
  const Psn before = unacked_psn_;
  const Psn psn = fromWirePsn(packet.psn, unacked_psn_);
  if (queue_.empty() || psn + packet.count <= unacked_psn_ || psn >= unsent_psn_) return;

  if (!acknowledgeUpTo(packet.kind == Kind::kAck ? psn + 1 : psn)) {
    onSequenceError();
  } else if (packet.kind == Kind::kReadResponse) {
    onReadResponse(packet, psn);
  } else if (packet.kind != Kind::kAck) {
    onNak(packet, now);
  }
  reportLocalError();

  if (unacked_psn_ != before && !in_rnr_wait_) {
    deadline_ = kNever;
    if (!queue_.empty() && unacked_psn_ < next_psn_) startAckTimer(now);
  }
}

void RcRequester::onReadResponse(const SoftPacket& packet, Psn psn) {
  const SendWqe& wqe = queue_.front();
  const std::uint32_t mtu = qp_.mtu();
  const Psn end = psn + packet.count;
  const bool fits =
      wqe.isRead() && psn >= wqe.first_psn && end <= wqe.end_psn &&
      packet.offset == (psn - wqe.first_psn) * mtu &&
      packet.payload.size() == std::min(packet.count * mtu, wqe.length - packet.offset);
  if (!fits) return failHead(IBV_WC_BAD_RESP_ERR);

  const std::uint32_t duplicate_bytes = (unacked_psn_ - psn) * mtu;
  const auto new_bytes = packet.payload.bytes().subspan(duplicate_bytes);
  if (scatter(qp_.pd(), wqe.sges, packet.offset + duplicate_bytes, mtu, new_bytes) <
      new_bytes.size()) {
    return failHead(IBV_WC_LOC_PROT_ERR);
  }
  advanceTo(end);
}

/// All packets before the NAK's PSN have been acknowledged, so it refers to the WQE at the head.
void RcRequester::onNak(const SoftPacket& packet, TimePoint now) {
  switch (packet.kind) {
    case Kind::kNakSequence:
      return onSequenceError();
    case Kind::kNakInvalidRequest:
      return failHead(IBV_WC_REM_INV_REQ_ERR);
    case Kind::kNakRemoteAccess:
      return failHead(IBV_WC_REM_ACCESS_ERR);
    case Kind::kRnrNak:
      break;
    default:
      return failHead(IBV_WC_REM_OP_ERR);
  }
  if (in_rnr_wait_) return;
  const int allowed = qp_.attributes().rnr_retry;
  if (allowed != kRnrRetryForever && rnr_retries_++ == allowed) {
    return failHead(IBV_WC_RNR_RETRY_EXC_ERR);
  }
  rewindToUnacked();
  retries_ = 0;
  in_rnr_wait_ = true;
  deadline_ = now + rnrDelay(packet.rnr_timer & 31);
}

/// Returns false on reaching a read. Only its response completes a read, so that response was lost.
bool RcRequester::acknowledgeUpTo(Psn end) {
  while (unacked_psn_ < end) {
    if (queue_.front().isRead()) return false;
    advanceTo(std::min(end, queue_.front().end_psn));
  }
  return true;
}

/// `end` must lie within the WQE at the head, or at its end.
void RcRequester::advanceTo(Psn end) {
  unacked_psn_ = end;
  next_psn_ = std::max(next_psn_, end);
  retries_ = rnr_retries_ = 0;
  retransmitting_ = in_rnr_wait_ = false;
  if (end == queue_.front().end_psn) completeHead(IBV_WC_SUCCESS);
}

/// Each packet that was in flight behind a lost one reveals the same gap, so only the first causes
/// a retry.
void RcRequester::onSequenceError() {
  if (!retransmitting_) retry();
}

void RcRequester::onTimeout() {
  deadline_ = kNever;
  if (!std::exchange(in_rnr_wait_, false)) retry();
}

void RcRequester::retry() {
  if (retries_++ == qp_.attributes().retry_cnt) return failHead(IBV_WC_RETRY_EXC_ERR);
  rewindToUnacked();
}

void RcRequester::rewindToUnacked() {
  next_psn_ = unacked_psn_;
  cursor_ = 0;
  reads_in_flight_ = 0;
  retransmitting_ = true;
  deadline_ = kNever;
}

void RcRequester::startAckTimer(TimePoint from) {
  const std::uint8_t timeout = qp_.attributes().timeout;
  if (timeout != 0) deadline_ = from + ackTimeout(timeout);
}

void RcRequester::reportLocalError() {
  if (!queue_.empty() && queue_.front().error != IBV_WC_SUCCESS) failHead(queue_.front().error);
}

void RcRequester::completeHead(ibv_wc_status status) {
  const SendWqe& wqe = queue_.front();
  ++completed_wqes_;
  if (status != IBV_WC_SUCCESS || wqe.hasFlag(IBV_SEND_SIGNALED)) {
    ibv_wc wc = qp_.makeWc(wqe.id, status);
    if (status == IBV_WC_SUCCESS) {
      wc.opcode = completionOpcode(wqe);
      wc.byte_len = wqe.length;
      wc.wc_flags = wqe.hasImmediate() ? IBV_WC_WITH_IMM : 0;
    }
    qp_.sendCq().push({wc, sq_tail_, completed_wqes_});
  }
  if (cursor_ > 0) {
    --cursor_;
    if (wqe.isRead()) --reads_in_flight_;
  }
  queue_.pop_front();
}

void RcRequester::failHead(ibv_wc_status status) {
  completeHead(status);
  qp_.enterErrorState();
}

}  // namespace moonquake::soft
