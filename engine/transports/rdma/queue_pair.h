#pragma once

#include <cstdint>
#include <span>

#include "engine/transports/rdma/nic.h"

namespace moonquake::rdma {

/// One end of a reliable connection. A QP is never reset and used again: a late packet of its old
/// life could land in the new one.
class QueuePair {
 public:
  explicit QueuePair(Nic& nic) : nic_(nic) {}
  ~QueuePair() { close(); }

  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// `depth` is the most work requests that it will hold.
  Status create(QpUser& user, std::uint32_t depth, int remote_access);
  const QpAddress& address() const { return address_; }
  /// Afterwards no completion reaches its user. Null if the device touches no more memory for it.
  RetryStop close();

  /// Enough for a target, which only answers.
  Status receiveFrom(const QpAddress& remote);
  /// The device gives up some time after `patience`.
  Status sendTo(const QpAddress& remote, Duration patience);

  /// Takes the CQ room for so many work requests, which the caller has seen to be there.
  /// A probe is its QP's only work.
  void reserve(std::uint32_t count, bool probe);
  std::uint32_t reserved() const { return reserved_; }
  /// Sets each request's `wr_id` and `next`. After an error, some may have been posted.
  Status post(std::span<ibv_send_wr> work);
  /// For each completion, in order, with the number of work requests that it ends.
  void completed(std::uint32_t count);

 private:
  void endProbe();
  Status modify(ibv_qp_attr attr, int mask);

  Nic& nic_;
  Qp qp_;
  std::uint64_t tag_ = 0;
  Port port_;
  QpAddress address_;
  std::uint32_t reserved_ = 0;
  std::uint32_t unfinished_ = 0;  ///< Of its signalled work requests.
  bool answers_peer_ = false;
  bool probing_ = false;
  Share counted_{nic_.runtime().reporter.counters().queue_pairs, 0};
};

}  // namespace moonquake::rdma
