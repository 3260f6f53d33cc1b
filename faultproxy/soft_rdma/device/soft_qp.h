// A reliable-connection QP: its state and attributes, over a requester and a responder.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/internal/soft_wire.h>

#include <cstdint>
#include <functional>
#include <optional>

#include "faultproxy/soft_rdma/device/qp_scheduler.h"
#include "faultproxy/soft_rdma/device/rc_requester.h"
#include "faultproxy/soft_rdma/device/rc_responder.h"
#include "faultproxy/soft_rdma/device/soft_context.h"
#include "faultproxy/soft_rdma/device/soft_cq.h"
#include "faultproxy/soft_rdma/device/soft_srq.h"

namespace moonquake::soft {

class QueuePair {
 public:
  QueuePair(ibv_qp& handle, ProtectionDomain& pd, CompletionQueue& send_cq,
            CompletionQueue& recv_cq, SharedQueue* shared, const ibv_qp_init_attr& init);
  ~QueuePair();

  std::uint32_t number() const { return number_; }
  ProtectionDomain& pd() const { return *pd_; }
  Context& context() const { return pd_->context(); }
  Nic& nic() const { return context().nic(); }

  // For the program. Those that return an int return 0 or an errno.
  int modify(const ibv_qp_attr& wanted, int mask);
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init);
  int postSend(const ibv_send_wr& work);
  int postRecv(const ibv_recv_wr& work);
  /// Whether an unfinished work request has a local buffer that `matches`.
  bool hasWork(const std::function<bool(const ibv_sge&)>& matches) const;

  // For the NIC.
  Scheduler::Ticket& ticket() { return ticket_; }
  bool hasAcknowledgement() const { return responder_->hasAcknowledgement(); }
  bool hasData() const { return responder_->hasReadResponse() || requester_->ready(); }
  /// Gives the port one train, if there is still one to give.
  void transmit(TimePoint now);
  void receive(const SoftPacket& packet, TimePoint now);
  TimePoint deadline() const { return requester_->deadline(); }
  void expire() { requester_->expire(); }
  void failIfCqBroken();

  // For the two halves.
  const ibv_qp_attr& attributes() const { return attr_; }
  std::uint32_t mtu() const { return mtuBytes(attr_.path_mtu); }
  CompletionQueue& sendCq() const { return *send_cq_; }
  CompletionQueue& recvCq() const { return *recv_cq_; }
  /// Null if it has a receive queue of its own.
  SharedQueue* shared() const { return shared_ ? &**shared_ : nullptr; }
  /// False once the GID entry that it was connected with is gone.
  bool hasAddress() const;
  /// A packet to the peer, with nothing but its addresses filled in.
  SoftPacket packet(SoftPacket::Kind kind, Psn psn) const;
  /// A completion with only the fields that a failed one has.
  ibv_wc completion(std::uint64_t wr_id, ibv_wc_status status) const;
  void raise(ibv_event_type type);
  /// Enters the error state, which flushes both queues. A QP in RESET stays there.
  void fail();

 private:
  void enter(ibv_qp_state state);
  void reset();

  ibv_qp& handle_;
  Parent::Link<ProtectionDomain> pd_;
  Parent::Link<CompletionQueue> send_cq_;
  Parent::Link<CompletionQueue> recv_cq_;
  std::optional<Parent::Link<SharedQueue>> shared_;
  ibv_qp_init_attr init_;
  std::uint32_t number_;
  ibv_qp_attr attr_{};
  SoftGid peer_gid_{};
  std::uint64_t gid_generation_ = 0;
  bool ever_ready_ = false;
  bool established_ = false;
  bool responder_went_last_ = false;
  Scheduler::Ticket ticket_;
  // Never empty: a reset makes them anew.
  std::optional<Requester> requester_;
  std::optional<Responder> responder_;
};

}  // namespace moonquake::soft
