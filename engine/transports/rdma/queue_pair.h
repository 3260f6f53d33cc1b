#pragma once

#include <cstdint>
#include <span>

#include "engine/transports/rdma/nic.h"

namespace moonquake::rdma {

/// One RC QP, and its CQ credits. A QP is never reset and reused, because a late packet of the old
/// connection could be accepted by the new one.
class QueuePair {
 public:
  explicit QueuePair(Nic& nic) : nic_(nic) {}
  ~QueuePair() { close(); }

  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// Creates the QP and moves it to INIT. `depth` is the size of its send queue.
  Status create(QpEventHandler& handler, std::uint32_t depth, int remote_access);
  const QpAddress& address() const { return address_; }
  /// Afterwards no completion reaches its handler. Returns null if the device touches no more
  /// memory for this QP, or else a function that tries again to stop it.
  StopRetrier close();

  /// RTR is enough for a target, which only responds.
  Status modifyToRtr(const QpAddress& remote);
  /// Moves the QP through RTR to RTS. The device runs out of retries some time after `timeout`.
  Status modifyToRts(const QpAddress& remote, Duration timeout);

  /// Takes CQ credits for `count` work requests. The caller must have checked that they are
  /// available. A probe must be its QP's only work.
  void reserve(std::uint32_t count, bool is_probe);
  std::uint32_t reservedCredits() const { return reserved_credits_; }
  /// Sets each work request's `wr_id` and `next`, and posts them. After an error, some of them may
  /// have been posted.
  Status post(std::span<ibv_send_wr> wrs);
  /// Call this for each completion, in order, with the number of work requests in its chain.
  void onCompleted(std::uint32_t count);

 private:
  void endProbe();
  Status modify(ibv_qp_attr attr, int mask);

  Nic& nic_;
  QpHandle qp_;
  std::uint64_t wr_id_ = 0;
  PortAddress port_;
  QpAddress address_;
  std::uint32_t reserved_credits_ = 0;
  std::uint32_t outstanding_signaled_ = 0;
  bool is_responder_ = false;
  bool probing_ = false;
  GaugeContribution qp_gauge_{nic_.runtime().reporter.counters().queue_pairs, 0};
};

}  // namespace moonquake::rdma
