// The send side of an RC QP: its work queue entries (WQEs), and the requester that executes them.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/internal/soft_wire.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "faultproxy/soft_rdma/device/rc_protocol.h"

namespace moonquake::soft {

/// A posted send work request, as the device stores it.
struct SendWqe {
  /// Returns false if `ibv_post_send` must reject the request on a QP with these capacities.
  static bool isValid(const ibv_send_wr& wr, const ibv_qp_cap& cap);

  /// Copies the scatter-gather list or, for inline data, the bytes themselves.
  explicit SendWqe(const ibv_send_wr& wr);

  bool isRead() const { return opcode == IBV_WR_RDMA_READ; }
  bool isSend() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
  bool hasImmediate() const {
    return opcode == IBV_WR_RDMA_WRITE_WITH_IMM || opcode == IBV_WR_SEND_WITH_IMM;
  }
  bool hasFlag(unsigned flag) const { return (flags & flag) != 0; }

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
  /// A local error, which is reported once the WQEs ahead of this one have completed.
  ibv_wc_status error = IBV_WC_SUCCESS;
};

class SoftQp;

/// The requester half of an RC QP. It executes the send queue, and retransmits lost packets by
/// go-back-N.
class RcRequester {
 public:
  explicit RcRequester(SoftQp& qp) : qp_(qp) {}

  /// Call this when the QP reaches RTS.
  void start();
  /// Returns 0 or an errno.
  int post(const ibv_send_wr& wr, bool sq_sig_all);
  void flush();
  const std::deque<SendWqe>& queue() const { return queue_; }

  bool ready() const;
  /// Reads the next packet train from memory. Returns nothing if not `ready`, or if that read
  /// fails.
  std::optional<SoftPacket> nextPacket(std::uint32_t max_train_bytes);
  /// Tells the requester that the train will have left the port at `when`.
  void onSent(TimePoint when);
  void receive(const SoftPacket& packet, TimePoint now);

  TimePoint deadline() const { return deadline_; }
  void onTimeout();

 private:
  bool loadPayload(const SendWqe& wqe, std::uint32_t max_train_bytes, SoftPacket& packet);
  void onReadResponse(const SoftPacket& packet, Psn psn);
  void onNak(const SoftPacket& packet, TimePoint now);
  bool acknowledgeUpTo(Psn end);
  void advanceTo(Psn end);
  void onSequenceError();
  void retry();
  void rewindToUnacked();
  void startAckTimer(TimePoint from);
  void reportLocalError();
  void completeHead(ibv_wc_status status);
  void failHead(ibv_wc_status status);

  SoftQp& qp_;
  std::deque<SendWqe> queue_;  ///< The WQEs that are posted and not yet completed.
  std::size_t cursor_ = 0;     ///< The index of the WQE that `next_psn_` belongs to.
  int reads_in_flight_ = 0;    ///< Counts the reads among the WQEs before the cursor.

  // unacked_psn_ <= next_psn_ <= unsent_psn_ <= unassigned_psn_. They are the oldest PSN with no
  // ACK, the next to transmit, the first that was never sent, and the first that no WQE has yet.
  Psn unacked_psn_ = 0;
  Psn next_psn_ = 0;
  Psn unsent_psn_ = 0;
  Psn unassigned_psn_ = 0;

  // These count WQEs. A send queue slot is in use from the post until polling a completion advances
  // `*sq_tail_` past it.
  std::uint64_t completed_wqes_ = 0;
  std::shared_ptr<std::uint64_t> sq_tail_ = std::make_shared<std::uint64_t>(0);

  TimePoint deadline_ = kNever;
  bool in_rnr_wait_ = false;     ///< The deadline is the RNR timer, not the ACK timeout.
  bool retransmitting_ = false;  ///< It has rewound, and has made no progress since.
  int retries_ = 0;
  int rnr_retries_ = 0;
};

}  // namespace moonquake::soft
