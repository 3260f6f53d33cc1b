#include "faultproxy/soft_rdma/device/rc_requester.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "faultproxy/soft_rdma/device/soft_mr.h"
#include "faultproxy/soft_rdma/device/soft_nic.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"

namespace moonquake::soft {
namespace {

using Kind = SoftPacket::Kind;

/// The most that a QP leaves unacknowledged. It bounds what a wire that holds packets must keep.
constexpr Psn kWindowBytes = 16 << 20;
constexpr int kRnrRetryForever = 7;

ibv_wc_opcode completionOpcode(const SendWork& work) {
  if (work.isRead()) return IBV_WC_RDMA_READ;
  return work.isSend() ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
}

Kind requestKind(const SendWork& work) {
  if (work.isRead()) return Kind::kReadRequest;
  return work.isSend() ? Kind::kSend : Kind::kWrite;
}

}  // namespace

void Requester::start() { acknowledged_ = next_ = sent_ = assigned_ = qp_.attributes().sq_psn; }

int Requester::post(const ibv_send_wr& request, bool always_signal) {
  const ibv_qp_cap& cap = qp_.attributes().cap;
  if (!SendWork::acceptable(request, cap)) return EINVAL;
  if (completed_ + queue_.size() - *freed_ >= cap.max_send_wr) return ENOMEM;
  SendWork& work = queue_.emplace_back(request);
  if (always_signal) work.flags |= IBV_SEND_SIGNALED;
  work.first_psn = assigned_;
  work.end_psn = assigned_ += packetsFor(work.length, qp_.mtu());
  if (qp_.attributes().qp_state == IBV_QPS_RTS) reportLocalError();
  return 0;
}

void Requester::flush() {
  while (!queue_.empty()) completeFirst(IBV_WC_WR_FLUSH_ERR);
  deadline_ = kNever;
}

bool Requester::ready() const {
  if (awaiting_receiver_ || cursor_ == queue_.size()) return false;
  const SendWork& work = queue_[cursor_];
  const int max_reads = std::max<int>(1, qp_.attributes().max_rd_atomic);
  if (work.isRead() && reads_in_flight_ >= max_reads) return false;
  if (work.has(IBV_SEND_FENCE) && reads_in_flight_ > 0) return false;
  return work.error == IBV_WC_SUCCESS && (next_ - acknowledged_) * qp_.mtu() < kWindowBytes;
}

std::optional<SoftPacket> Requester::nextPacket(std::uint32_t train_limit) {
  if (!ready()) return std::nullopt;
  SendWork& work = queue_[cursor_];
  SoftPacket packet = qp_.packet(requestKind(work), next_);
  packet.offset = (next_ - work.first_psn) * qp_.mtu();
  packet.length = work.length;
  packet.remote_addr = work.remote_addr;
  packet.rkey = work.rkey;
  packet.has_immediate = work.hasImmediate();
  packet.immediate = work.immediate;

  if (!qp_.hasAddress()) {
    work.error = IBV_WC_LOC_QP_OP_ERR;
  } else if (!work.isRead() && !load(work, train_limit, packet)) {
    work.error = IBV_WC_LOC_PROT_ERR;
  }
  if (work.error != IBV_WC_SUCCESS) {
    reportLocalError();
    return std::nullopt;
  }

  // A read request is one packet, but takes the numbers of all its responses.
  next_ = work.isRead() ? work.end_psn : next_ + packet.count;
  sent_ = std::max(sent_, next_);
  if (next_ == work.end_psn) ++cursor_;
  if (work.isRead()) ++reads_in_flight_;
  return packet;
}

/// Fills the train with as many packets as can be read. False if not even the first can.
bool Requester::load(const SendWork& work, std::uint32_t train_limit, SoftPacket& packet) {
  if (work.length == 0) return true;
  SoftPayload& payload = packet.payload;
  payload = SoftPayload(trainBytes(work.length - packet.offset, train_limit, packet.mtu));
  if (work.has(IBV_SEND_INLINE)) {
    std::copy_n(&work.inline_data[packet.offset], payload.size(), payload.bytes().data());
  } else {
    payload.truncate(gather(qp_.pd(), work.sges, packet.offset, packet.mtu, payload.bytes()));
  }
  packet.count = packetsFor(payload.size(), packet.mtu);
  return payload.size() > 0;
}

void Requester::onSent(TimePoint when) {
  if (deadline_ == kNever) startTimer(when);
}

void Requester::receive(const SoftPacket& packet, TimePoint now) {
  const Psn before = acknowledged_;
  const Psn psn = fromWire(packet.psn, acknowledged_);
  if (queue_.empty() || psn + packet.count <= acknowledged_ || psn >= sent_) return;

  if (!acknowledgeUpTo(packet.kind == Kind::kAck ? psn + 1 : psn)) {
    onGap();
  } else if (packet.kind == Kind::kReadResponse) {
    onReadResponse(packet, psn);
  } else if (packet.kind != Kind::kAck) {
    onRefusal(packet, now);
  }
  reportLocalError();

  if (acknowledged_ != before && !awaiting_receiver_) {
    deadline_ = kNever;
    if (!queue_.empty() && acknowledged_ < next_) startTimer(now);
  }
}

void Requester::onReadResponse(const SoftPacket& packet, Psn psn) {
  const SendWork& work = queue_.front();
  const std::uint32_t mtu = qp_.mtu();
  const Psn end = psn + packet.count;
  const bool fits =
      work.isRead() && psn >= work.first_psn && end <= work.end_psn &&
      packet.offset == (psn - work.first_psn) * mtu &&
      packet.payload.size() == std::min(packet.count * mtu, work.length - packet.offset);
  if (!fits) return failFirst(IBV_WC_BAD_RESP_ERR);

  const std::uint32_t repeated = (acknowledged_ - psn) * mtu;
  const auto fresh = packet.payload.bytes().subspan(repeated);
  if (scatter(qp_.pd(), work.sges, packet.offset + repeated, mtu, fresh) < fresh.size()) {
    return failFirst(IBV_WC_LOC_PROT_ERR);
  }
  advanceTo(end);
}

/// Everything before the refused packet has been acknowledged, so it belongs to the first work.
void Requester::onRefusal(const SoftPacket& packet, TimePoint now) {
  switch (packet.kind) {
    case Kind::kNakSequence:
      return onGap();
    case Kind::kNakInvalidRequest:
      return failFirst(IBV_WC_REM_INV_REQ_ERR);
    case Kind::kNakAccess:
      return failFirst(IBV_WC_REM_ACCESS_ERR);
    case Kind::kNakNotReady:
      break;
    default:
      return failFirst(IBV_WC_REM_OP_ERR);
  }
  if (awaiting_receiver_) return;
  const int allowed = qp_.attributes().rnr_retry;
  if (allowed != kRnrRetryForever && rnr_retries_++ == allowed) {
    return failFirst(IBV_WC_RNR_RETRY_EXC_ERR);
  }
  goBack();
  retries_ = 0;
  awaiting_receiver_ = true;
  deadline_ = now + rnrDelay(packet.rnr_timer & 31);
}

/// False if it comes to a read, which only its response completes: that response was lost.
bool Requester::acknowledgeUpTo(Psn end) {
  while (acknowledged_ < end) {
    if (queue_.front().isRead()) return false;
    advanceTo(std::min(end, queue_.front().end_psn));
  }
  return true;
}

/// `end` is within the first work, or is its end.
void Requester::advanceTo(Psn end) {
  acknowledged_ = end;
  next_ = std::max(next_, end);
  retries_ = rnr_retries_ = 0;
  resending_ = awaiting_receiver_ = false;
  if (end == queue_.front().end_psn) completeFirst(IBV_WC_SUCCESS);
}

/// Each packet that was in flight behind a lost one shows the same gap; only the first counts.
void Requester::onGap() {
  if (!resending_) retry();
}

void Requester::expire() {
  deadline_ = kNever;
  if (!std::exchange(awaiting_receiver_, false)) retry();
}

void Requester::retry() {
  if (retries_++ == qp_.attributes().retry_cnt) return failFirst(IBV_WC_RETRY_EXC_ERR);
  goBack();
}

void Requester::goBack() {
  next_ = acknowledged_;
  cursor_ = 0;
  reads_in_flight_ = 0;
  resending_ = true;
  deadline_ = kNever;
}

void Requester::startTimer(TimePoint from) {
  const std::uint8_t timeout = qp_.attributes().timeout;
  if (timeout != 0) deadline_ = from + ackTimeout(timeout);
}

void Requester::reportLocalError() {
  if (!queue_.empty() && queue_.front().error != IBV_WC_SUCCESS) failFirst(queue_.front().error);
}

void Requester::completeFirst(ibv_wc_status status) {
  const SendWork& work = queue_.front();
  ++completed_;
  if (status != IBV_WC_SUCCESS || work.has(IBV_SEND_SIGNALED)) {
    ibv_wc wc = qp_.completion(work.id, status);
    if (status == IBV_WC_SUCCESS) {
      wc.opcode = completionOpcode(work);
      wc.byte_len = work.length;
      wc.wc_flags = work.hasImmediate() ? IBV_WC_WITH_IMM : 0;
    }
    qp_.sendCq().push({wc, freed_, completed_});
  }
  if (cursor_ > 0) {
    --cursor_;
    if (work.isRead()) --reads_in_flight_;
  }
  queue_.pop_front();
}

void Requester::failFirst(ibv_wc_status status) {
  completeFirst(status);
  qp_.fail();
}

}  // namespace moonquake::soft
