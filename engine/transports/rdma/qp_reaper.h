#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "engine/control/stuck_connections.h"
#include "engine/transports/rdma/verbs_handles.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake::rdma {

/// Destroys one NIC's QPs, and keeps those that the driver refuses to destroy until it does.
///
/// Such a QP has *stopped* once it can touch no memory: it has been reset, it has failed, its
/// device is gone, or it only sends and all its work has completed. Belongs to the network
/// executor.
class QpReaper {
 public:
  struct Closing {
    Qp qp;
    /// The signalled work requests that have not completed. None for a QP that answers a peer.
    std::optional<std::uint32_t> unfinished;
    Closure on_stopped;  ///< Runs once, and is null afterwards.
  };

  QpReaper(Verbs& verbs, const Reporter& reporter) : verbs_(verbs), reporter_(reporter) {}

  /// Null if the QP has stopped. `tag` is its work's `wr_id`.
  RetryStop add(std::uint64_t tag, Closing closing);
  void onCompletion(const ibv_wc& completion);
  /// OK if none is left.
  Status retryAll();
  /// For a NIC that ends with some left.
  void abandonAll();

 private:
  /// OK if the QP has stopped, whether or not it is destroyed.
  Status retry(Closing& closing);
  bool stop(const Closing& closing) const;

  Verbs& verbs_;
  const Reporter& reporter_;
  std::map<std::uint64_t, Closing> undestroyed_;
  Status last_refusal_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
