#include "faultproxy/soft_rdma/device/soft_qp.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "faultproxy/soft_rdma/device/qp_attributes.h"
#include "faultproxy/soft_rdma/device/soft_nic.h"

namespace moonquake::soft {
namespace {

/// Hardware leaves a failed completion's opcode undefined. This one matches none.
constexpr auto kNoOpcode = static_cast<ibv_wc_opcode>(255);

bool isRequest(SoftPacket::Kind kind) {
  using enum SoftPacket::Kind;
  return kind == kWrite || kind == kSend || kind == kReadRequest;
}

}  // namespace

QueuePair::QueuePair(ibv_qp& handle, ProtectionDomain& pd, CompletionQueue& send_cq,
                     CompletionQueue& recv_cq, SharedQueue* shared, const ibv_qp_init_attr& init)
    : handle_(handle),
      pd_(pd),
      send_cq_(send_cq),
      recv_cq_(recv_cq),
      init_(init),
      number_(nic().qps().add(*this)) {
  handle.context = context().handle();
  handle.qp_context = init.qp_context;
  handle.pd = pd.handle();
  handle.send_cq = send_cq.handle();
  handle.recv_cq = recv_cq.handle();
  handle.srq = init.srq;
  if (shared != nullptr) shared_.emplace(*shared);
  handle.qp_num = number_;
  handle.qp_type = IBV_QPT_RC;
  reset();
}

QueuePair::~QueuePair() {
  context().forgetEvents(&handle_);
  nic().scheduler().remove(*this);
  nic().qps().remove(number_);
}

int QueuePair::modify(const ibv_qp_attr& wanted, int mask) {
  if (const int error = checkModification(attr_.qp_state, wanted, mask, nic().port())) return error;
  copyAttributes(wanted, mask, attr_);
  if ((mask & IBV_QP_STATE) != 0) {
    if (wanted.qp_state != attr_.qp_state) enter(wanted.qp_state);
    handle_.state = wanted.qp_state;
  }
  return 0;
}

void QueuePair::query(ibv_qp_attr& attr, ibv_qp_init_attr& init) {
  attr = attr_;
  attr.cur_qp_state = attr_.qp_state;
  init = init_;
  // As with libibverbs, the struct learns of a failure only when the program asks.
  handle_.state = attr_.qp_state;
}

int QueuePair::postSend(const ibv_send_wr& work) {
  if (attr_.qp_state != IBV_QPS_RTS && attr_.qp_state != IBV_QPS_ERR) {
    // A QP that was ready before may have been reset by a fault, which is not the program's doing.
    if (!ever_ready_) {
      nic().chassis().misuse(
          fmt::format("{}: postSend on QP {}, which has not reached RTS", nic().name(), number_));
    }
    return EINVAL;
  }
  const int error = requester_->post(work, init_.sq_sig_all != 0);
  if (attr_.qp_state == IBV_QPS_ERR) requester_->flush();
  return error;
}

int QueuePair::postRecv(const ibv_recv_wr& work) {
  if (attr_.qp_state == IBV_QPS_RESET || shared_) return EINVAL;
  const int error = responder_->post(work);
  if (attr_.qp_state == IBV_QPS_ERR) responder_->flush();
  return error;
}

bool QueuePair::hasWork(const std::function<bool(const ibv_sge&)>& matches) const {
  const auto uses = [&](const auto& work) {
    return std::any_of(work.sges.begin(), work.sges.end(), std::cref(matches));
  };
  const auto any_in = [&](const auto& queue) {
    return std::any_of(queue.begin(), queue.end(), uses);
  };
  return any_in(requester_->queue()) || any_in(responder_->queue());
}

void QueuePair::transmit(TimePoint now) {
  Port& port = nic().port();
  const bool responders_turn = !responder_went_last_ || !requester_->ready();
  responder_went_last_ = hasAcknowledgement() || (responder_->hasReadResponse() && responders_turn);
  if (responder_went_last_) {
    SoftPacket reply = responder_->nextPacket(port.trainLimit());
    if (hasAddress()) port.send(std::move(reply), now);
  } else if (auto request = requester_->nextPacket(port.trainLimit())) {
    port.send(std::move(*request), now);
    requester_->onSent(port.freeAt());
  }
}

void QueuePair::receive(const SoftPacket& packet, TimePoint now) {
  const bool connected = attr_.qp_state == IBV_QPS_RTR || attr_.qp_state == IBV_QPS_RTS;
  // A packet does not say which QP sent it, so nothing else tells a past connection's from ours.
  if (!connected || !hasAddress() || packet.source != peer_gid_) return;
  if (isRequest(packet.kind)) {
    if (attr_.qp_state == IBV_QPS_RTR && !std::exchange(established_, true)) {
      raise(IBV_EVENT_COMM_EST);
    }
    responder_->receive(packet);
  } else if (attr_.qp_state == IBV_QPS_RTS) {
    requester_->receive(packet, now);
  }
}

void QueuePair::failIfCqBroken() {
  if (attr_.qp_state == IBV_QPS_RESET || attr_.qp_state == IBV_QPS_ERR) return;
  if (!send_cq_->broken() && !recv_cq_->broken()) return;
  raise(IBV_EVENT_QP_FATAL);
  fail();
}

bool QueuePair::hasAddress() const { return gid_generation_ == nic().port().gidGeneration(); }

SoftPacket QueuePair::packet(SoftPacket::Kind kind, Psn psn) const {
  return {.source = nic().port().gid(),
          .destination = peer_gid_,
          .destination_qp = attr_.dest_qp_num,
          .kind = kind,
          .psn = onWire(psn),
          .mtu = mtu()};
}

ibv_wc QueuePair::completion(std::uint64_t wr_id, ibv_wc_status status) const {
  ibv_wc wc{};
  wc.wr_id = wr_id;
  wc.status = status;
  wc.opcode = kNoOpcode;
  wc.qp_num = number_;
  return wc;
}

void QueuePair::raise(ibv_event_type type) {
  context().raise({.element = {.qp = &handle_}, .event_type = type});
}

void QueuePair::fail() {
  if (attr_.qp_state == IBV_QPS_RESET) return;
  const bool had_failed = std::exchange(attr_.qp_state, IBV_QPS_ERR) == IBV_QPS_ERR;
  requester_->flush();
  responder_->flush();
  if (shared_ && !had_failed) raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

void QueuePair::enter(ibv_qp_state state) {
  if (state == IBV_QPS_ERR) return fail();
  attr_.qp_state = state;
  switch (state) {
    case IBV_QPS_RESET:
      reset();
      break;
    case IBV_QPS_RTR:
      std::copy_n(attr_.ah_attr.grh.dgid.raw, peer_gid_.size(), peer_gid_.begin());
      gid_generation_ = nic().port().gidGeneration();
      responder_->start();
      break;
    case IBV_QPS_RTS:
      ever_ready_ = true;
      requester_->start();
      break;
    default:
      break;
  }
}

void QueuePair::reset() {
  attr_ = {.qp_state = IBV_QPS_RESET, .cap = init_.cap};
  established_ = false;
  requester_.emplace(*this);
  responder_.emplace(*this);
}

}  // namespace moonquake::soft
