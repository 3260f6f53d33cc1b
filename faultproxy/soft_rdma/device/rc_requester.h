// The half of a QP that carries out its send queue, and goes back to resend what was lost.
#pragma once

#include <moonquake/internal/soft_wire.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/device/send_wqe.h"

namespace moonquake::soft {

class QueuePair;

class Requester {
 public:
  explicit Requester(QueuePair& qp) : qp_(qp) {}

  /// The QP has reached RTS.
  void start();
  /// 0 or an errno.
  int post(const ibv_send_wr& request, bool always_signal);
  void flush();
  const std::deque<SendWork>& queue() const { return queue_; }

  bool ready() const;
  /// Reads the next train from memory. There is none if not `ready`, or if that read fails.
  std::optional<SoftPacket> nextPacket(std::uint32_t train_limit);
  /// That train will have left the port at `when`.
  void onSent(TimePoint when);
  void receive(const SoftPacket& packet, TimePoint now);

  TimePoint deadline() const { return deadline_; }
  void expire();

 private:
  bool load(const SendWork& work, std::uint32_t train_limit, SoftPacket& packet);
  void onReadResponse(const SoftPacket& packet, Psn psn);
  void onRefusal(const SoftPacket& packet, TimePoint now);
  bool acknowledgeUpTo(Psn end);
  void advanceTo(Psn end);
  void onGap();
  void retry();
  void goBack();
  void startTimer(TimePoint from);
  void reportLocalError();
  void completeFirst(ibv_wc_status status);
  void failFirst(ibv_wc_status status);

  QueuePair& qp_;
  std::deque<SendWork> queue_;  ///< Posted and not yet completed.
  std::size_t cursor_ = 0;      ///< The index of the work that `next_` belongs to.
  int reads_in_flight_ = 0;     ///< Among the work before the cursor.

  // acknowledged_ <= next_ <= sent_ <= assigned_, and each is the first number not yet so treated.
  Psn acknowledged_ = 0;
  Psn next_ = 0;
  Psn sent_ = 0;
  Psn assigned_ = 0;

  // Counts of work requests. A slot of the send queue is in use from posting until it is freed.
  std::uint64_t completed_ = 0;
  std::shared_ptr<std::uint64_t> freed_ = std::make_shared<std::uint64_t>(0);

  TimePoint deadline_ = kNever;
  bool awaiting_receiver_ = false;  ///< The deadline ends an RNR wait.
  bool resending_ = false;          ///< It went back, and has made no progress since.
  int retries_ = 0;
  int rnr_retries_ = 0;
};

}  // namespace moonquake::soft
