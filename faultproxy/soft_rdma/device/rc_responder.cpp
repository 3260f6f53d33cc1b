#include "faultproxy/soft_rdma/device/rc_responder.h"

#include <algorithm>
#include <cerrno>

#include "faultproxy/soft_rdma/device/soft_mr.h"
#include "faultproxy/soft_rdma/device/soft_nic.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"

namespace moonquake::soft {
namespace {

using Kind = SoftPacket::Kind;

bool isFatal(Kind kind) {
  return kind == Kind::kNakInvalidRequest || kind == Kind::kNakAccess ||
         kind == Kind::kNakOperation;
}

bool endsMessage(const SoftPacket& packet) {
  return packet.offset + packet.payload.size() == packet.length;
}

}  // namespace

void Responder::start() { first_ = expected_ = qp_.attributes().rq_psn; }

int Responder::post(const ibv_recv_wr& request) {
  const ibv_qp_cap& cap = qp_.attributes().cap;
  if (static_cast<std::uint32_t>(request.num_sge) > cap.max_recv_sge) return EINVAL;
  if (queue_.size() >= cap.max_recv_wr) return ENOMEM;
  queue_.push_back({request.wr_id, {request.sg_list, request.sg_list + request.num_sge}});
  return 0;
}

void Responder::flush() {
  replies_.clear();
  for (; !queue_.empty(); queue_.pop_front()) {
    qp_.recvCq().push({qp_.completion(queue_.front().id, IBV_WC_WR_FLUSH_ERR)});
  }
}

void Responder::receive(const SoftPacket& packet) {
  const Psn psn = fromWire(packet.psn, expected_);
  if (refusing_ || psn < first_) return;
  if (psn > expected_) {
    if (!resend_asked_) askToResend(Kind::kNakSequence);
    return;
  }
  if (packet.kind != Kind::kReadRequest && psn + packet.count <= expected_) {
    return reply(Kind::kAck, psn + packet.count - 1);
  }
  if (!wellFormed(packet)) return refuse(Kind::kNakInvalidRequest, expected_);
  if (packet.kind == Kind::kReadRequest) return onRead(packet, psn);

  // A resent train may begin with packets that have been served.
  const std::uint32_t repeated = (expected_ - psn) * qp_.mtu();
  if (packet.offset + repeated != message_offset_) {
    return refuse(Kind::kNakInvalidRequest, expected_);
  }
  const auto fresh = packet.payload.bytes().subspan(repeated);
  return packet.kind == Kind::kWrite ? onWrite(packet, fresh) : onSend(packet, fresh);
}

bool Responder::claimReceive() {
  SharedQueue* shared = qp_.shared();
  if (queue_.empty() && shared != nullptr && !shared->queue().empty()) {
    queue_.push_back(std::move(shared->queue().front()));
    shared->queue().pop_front();
  }
  return !queue_.empty();
}

/// False too for a train that was cut by another MTU than ours.
bool Responder::wellFormed(const SoftPacket& packet) const {
  const std::size_t bytes = packet.payload.size();
  if (packet.length > kMaxMessageBytes || packet.offset + bytes > packet.length) return false;
  return packet.kind == Kind::kReadRequest ||
         (packet.count == packetsFor(bytes, qp_.mtu()) &&
          (endsMessage(packet) || bytes == std::size_t{packet.count} * qp_.mtu()));
}

/// A repeated request is served again, from memory as it is now.
void Responder::onRead(const SoftPacket& packet, Psn psn) {
  const bool repeated = psn < expected_;
  const auto end_of = [&](const Reply& queued) {
    return queued.psn + packetsFor(queued.length - queued.offset, qp_.mtu());
  };
  // The requester has gone back, and will ask again for all that follows.
  while (repeated && !replies_.empty() && end_of(replies_.back()) > psn) replies_.pop_back();

  const ibv_qp_attr& attr = qp_.attributes();
  const auto serving = std::count_if(replies_.begin(), replies_.end(), [](const Reply& queued) {
    return queued.isRead() && !queued.repeated;
  });
  const bool out_of_turn =
      serving >= std::max<int>(1, attr.max_dest_rd_atomic) || message_offset_ != 0;
  if ((attr.qp_access_flags & IBV_ACCESS_REMOTE_READ) == 0 || (!repeated && out_of_turn)) {
    return refuse(Kind::kNakInvalidRequest, psn);
  }
  if (packet.length > 0 && remoteMemory(qp_.pd(), packet.rkey, {packet.remote_addr, packet.length},
                                        IBV_ACCESS_REMOTE_READ) == nullptr) {
    return refuse(Kind::kNakAccess, psn);
  }

  replies_.push_back({.kind = Kind::kReadResponse,
                      .psn = psn,
                      .remote_addr = packet.remote_addr,
                      .rkey = packet.rkey,
                      .offset = packet.offset,
                      .length = packet.length,
                      .repeated = repeated});
  if (repeated) return;
  expected_ = end_of(replies_.back());
  resend_asked_ = false;
}

void Responder::onWrite(const SoftPacket& packet, std::span<const std::byte> fresh) {
  if ((qp_.attributes().qp_access_flags & IBV_ACCESS_REMOTE_WRITE) == 0) {
    return refuse(Kind::kNakInvalidRequest, expected_);
  }
  std::byte* target = remoteMemory(qp_.pd(), packet.rkey, {packet.remote_addr, packet.length},
                                   IBV_ACCESS_REMOTE_WRITE);
  if (target == nullptr && packet.length > 0) return refuse(Kind::kNakAccess, expected_);

  // Only the last packet needs a receive, so those before it land even if there is none.
  const bool needs_receive = packet.has_immediate && endsMessage(packet);
  const bool not_ready = needs_receive && !claimReceive();
  if (not_ready) fresh = fresh.first((packetsFor(fresh.size(), qp_.mtu()) - 1) * qp_.mtu());
  if (!fresh.empty()) std::copy_n(fresh.data(), fresh.size(), target + message_offset_);
  if (!not_ready || !fresh.empty()) accept(packet, fresh.size());

  if (not_ready) {
    askToResend(Kind::kNakNotReady);
  } else if (needs_receive) {
    completeReceive(packet, IBV_WC_RECV_RDMA_WITH_IMM);
  }
}

void Responder::onSend(const SoftPacket& packet, std::span<const std::byte> fresh) {
  if (!claimReceive()) return askToResend(Kind::kNakNotReady);
  const std::vector<ibv_sge>& sges = queue_.front().sges;
  const ProtectionDomain& pd = qp_.shared() != nullptr ? qp_.shared()->pd() : qp_.pd();
  if (scatter(pd, sges, message_offset_, qp_.mtu(), fresh) < fresh.size()) {
    if (message_offset_ + fresh.size() > totalLength(sges)) {
      return refuse(Kind::kNakInvalidRequest, expected_, IBV_WC_LOC_LEN_ERR);
    }
    return refuse(Kind::kNakOperation, expected_, IBV_WC_LOC_QP_OP_ERR);
  }
  accept(packet, fresh.size());
  if (endsMessage(packet)) completeReceive(packet, IBV_WC_RECV);
}

void Responder::accept(const SoftPacket& packet, std::uint32_t bytes) {
  expected_ += packetsFor(bytes, qp_.mtu());
  message_offset_ = message_offset_ + bytes == packet.length ? 0 : message_offset_ + bytes;
  resend_asked_ = false;
  reply(Kind::kAck, expected_ - 1);
}

void Responder::completeReceive(const SoftPacket& packet, ibv_wc_opcode opcode) {
  ibv_wc wc = qp_.completion(queue_.front().id, IBV_WC_SUCCESS);
  wc.opcode = opcode;
  wc.byte_len = packet.length;
  if (packet.has_immediate) {
    wc.wc_flags = IBV_WC_WITH_IMM;
    wc.imm_data = packet.immediate;
  }
  queue_.pop_front();
  qp_.recvCq().push({wc});
}

/// Any reply says all that an acknowledgement before it would. One that repeats what a refusal
/// before it has said is left out too, which bounds the queue while the port is busy.
void Responder::reply(Kind kind, Psn psn) {
  if (!replies_.empty() && !replies_.back().isRead()) {
    if (kind == Kind::kAck && psn < replies_.back().psn) return;
    replies_.pop_back();
  }
  replies_.push_back({kind, psn});
}

void Responder::askToResend(Kind kind) {
  resend_asked_ = true;
  reply(kind, expected_);
}

void Responder::refuse(Kind kind, Psn psn, ibv_wc_status receive_status) {
  refusing_ = true;
  receive_status_ = receive_status;
  reply(kind, psn);
}

SoftPacket Responder::nextPacket(std::uint32_t train_limit) {
  return hasReadResponse() ? nextReadResponse(train_limit) : nextAcknowledgement();
}

/// The key is checked for every train, since the region may go while the response is under way.
SoftPacket Responder::nextReadResponse(std::uint32_t train_limit) {
  Reply& read = replies_.front();
  const std::byte* source =
      remoteMemory(qp_.pd(), read.rkey, {read.remote_addr, read.length}, IBV_ACCESS_REMOTE_READ);
  if (source == nullptr && read.length > 0) {
    read.kind = Kind::kNakAccess;
    receive_status_ = IBV_WC_SUCCESS;
    return nextAcknowledgement();
  }

  SoftPacket packet = qp_.packet(Kind::kReadResponse, read.psn);
  const std::uint32_t bytes = trainBytes(read.length - read.offset, train_limit, packet.mtu);
  packet.count = packetsFor(bytes, packet.mtu);
  packet.offset = read.offset;
  packet.length = read.length;
  packet.payload = SoftPayload(bytes);
  if (bytes > 0) std::copy_n(source + read.offset, bytes, packet.payload.bytes().data());

  read.psn += packet.count;
  read.offset += bytes;
  if (read.offset == read.length) replies_.pop_front();
  return packet;
}

SoftPacket Responder::nextAcknowledgement() {
  SoftPacket packet = qp_.packet(replies_.front().kind, replies_.front().psn);
  packet.rnr_timer = qp_.attributes().min_rnr_timer;
  replies_.pop_front();
  if (!isFatal(packet.kind)) return packet;

  // The program hears of it through the receive that caused it, or else through an event.
  if (receive_status_ != IBV_WC_SUCCESS) {
    qp_.recvCq().push({qp_.completion(queue_.front().id, receive_status_)});
    queue_.pop_front();
  } else {
    qp_.raise(packet.kind == Kind::kNakAccess ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
  }
  qp_.fail();
  return packet;
}

}  // namespace moonquake::soft
