// The half of a QP that serves its peer's requests, each once and in order.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/internal/soft_wire.h>

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "faultproxy/soft_rdma/device/rc_protocol.h"

namespace moonquake::soft {

class QueuePair;

struct ReceiveWork {
  std::uint64_t id = 0;
  std::vector<ibv_sge> sges;
};

class Responder {
 public:
  explicit Responder(QueuePair& qp) : qp_(qp) {}

  /// The QP has reached RTR.
  void start();
  /// 0 or an errno.
  int post(const ibv_recv_wr& request);
  /// Also drops the replies that have not left yet.
  void flush();
  const std::deque<ReceiveWork>& queue() const { return queue_; }

  void receive(const SoftPacket& packet);

  // Replies leave in order, so these speak of the first. `nextPacket` needs one to be true.
  bool hasAcknowledgement() const { return !replies_.empty() && !replies_.front().isRead(); }
  bool hasReadResponse() const { return !replies_.empty() && replies_.front().isRead(); }
  SoftPacket nextPacket(std::uint32_t train_limit);

 private:
  /// An acknowledgement, a refusal, or what is left to send of a read's response.
  struct Reply {
    SoftPacket::Kind kind;
    Psn psn;
    std::uint64_t remote_addr = 0;
    std::uint32_t rkey = 0;
    std::uint32_t offset = 0;
    std::uint32_t length = 0;
    bool repeated = false;

    bool isRead() const { return kind == SoftPacket::Kind::kReadResponse; }
  };

  /// Whether a receive is first in the queue, if need be from the shared one.
  bool claimReceive();
  bool wellFormed(const SoftPacket& packet) const;
  void onRead(const SoftPacket& packet, Psn psn);
  void onWrite(const SoftPacket& packet, std::span<const std::byte> fresh);
  void onSend(const SoftPacket& packet, std::span<const std::byte> fresh);
  void accept(const SoftPacket& packet, std::uint32_t bytes);
  void completeReceive(const SoftPacket& packet, ibv_wc_opcode opcode);
  void reply(SoftPacket::Kind kind, Psn psn);
  void askToResend(SoftPacket::Kind kind);
  void refuse(SoftPacket::Kind kind, Psn psn, ibv_wc_status receive_status = IBV_WC_SUCCESS);
  SoftPacket nextReadResponse(std::uint32_t train_limit);
  SoftPacket nextAcknowledgement();

  QueuePair& qp_;
  std::deque<ReceiveWork> queue_;
  std::deque<Reply> replies_;
  Psn first_ = 0;
  Psn expected_ = 0;
  std::uint32_t message_offset_ = 0;  ///< How much has arrived of the message under way.
  bool resend_asked_ = false;
  /// A fatal refusal is among the replies. The QP fails as it leaves, after the reads before it.
  bool refusing_ = false;
  ibv_wc_status receive_status_ = IBV_WC_SUCCESS;  ///< Not that, if a receive was the cause.
};

}  // namespace moonquake::soft
