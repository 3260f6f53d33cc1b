#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "engine/transports/rdma/nic.h"
#include "engine/transports/rdma/qp_control_path.h"
#include "engine/transports/rdma/work_request_list.h"

namespace moonquake::rdma {

/// One RC QP, and its CQ credits. A QP is never reset and reused, because a late packet of the old
/// connection could be accepted by the new one.
///
/// Belongs to the network executor, and makes its control verbs on the workers. A `done` runs on
/// the network executor, never inside the call and never after `close`. It may destroy this object.
class QueuePair {
 public:
  explicit QueuePair(Nic& nic) : nic_(nic) {}
  ~QueuePair() { close(); }

  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// Call this before `create`, and the QP becomes a path for that session's control messages once
  /// it has connected, if both ends have a free ControlSlot. That takes nothing from its `depth` or
  /// its credits. The QP must be closed in the same turn in which the session ends.
  void carryControl(MultipathStream& stream) { control_stream_ = &stream; }
  /// Creates the QP and moves it to INIT. `depth` is the size of its send queue. From now on the
  /// handler may get `onNicError`.
  void create(QpEventHandler& handler, std::uint32_t depth, int remote_access,
              PendingStop::Callback done);
  /// It is valid once `create` has succeeded.
  const QpAddress& address() const { return address_; }
  /// Moves the QP through RTR to RTS, once `create` has succeeded. On RoCE that takes a second if
  /// the remote address does not answer. A responder's address must not be given out before `done`.
  void connect(const QpAddress& remote, Duration ack_timeout, PendingStop::Callback done);
  /// Afterwards no completion reaches its handler. The device touches no more memory for this QP
  /// once the result has stopped.
  PendingStop close();
  /// Works like `close`, and runs `done` as soon as no control verb that this object began is still
  /// blocked, possibly at once.
  PendingStop close(Closure done);

  /// Takes CQ credits for `count` work requests. The caller must have checked that they are
  /// available. A probe must be its QP's only work.
  void reserve(std::uint32_t count, bool is_probe);
  std::uint32_t reservedCredits() const { return reserved_credits_; }
  /// Every work request on this QP must carry this id.
  std::uint64_t wrId() const { return wr_id_; }
  /// Posts the work requests, and empties the list. After an error, some of them may have been
  /// posted.
  Status post(WorkRequestList& wrs);
  /// Call this for each completion, in order, with the number of work requests in its chain.
  void onCompleted(std::uint32_t count);

 private:
  /// What a worker uses. The network executor leaves it alone during a call, except for `closed`.
  struct Shared {
    QpHandle qp;
    PortAddress port;
    std::atomic<bool> closed{false};
    Closure after_last_call;  ///< No worker uses it.
  };

  /// Runs `work` on a worker, unless the QP is closed first.
  void call(std::function<Status(Shared&)> work, PendingStop::Callback done);
  Status onCreated();
  void endProbe();

  Nic& nic_;
  std::shared_ptr<Shared> shared_;  ///< Null before `create` and after `close`.
  std::uint64_t wr_id_ = 0;
  QpAddress address_;
  MultipathStream* control_stream_ = nullptr;
  std::unique_ptr<QpControlPath> control_;
  std::uint32_t reserved_credits_ = 0;
  std::uint32_t outstanding_signaled_ = 0;
  bool is_responder_ = false;
  bool in_call_ = false;
  bool connected_ = false;
  bool probing_ = false;
  GaugeContribution qp_gauge_{nic_.runtime().reporter.counters().queue_pairs, 0};
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
