#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "engine/control/stuck_connections.h"
#include "engine/transports/rdma/verbs_handles.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake::rdma {

/// Destroys one NIC's QPs. If the driver refuses to destroy one, the reaper keeps it and retries.
///
/// Such a QP has *stopped* once it can touch no memory: it is in the RESET or ERR state, its device
/// is gone, or it is only a requester and all its work has completed. Belongs to the network
/// executor.
class QpReaper {
 public:
  struct ClosingQp {
    QpHandle qp;
    /// The number of signalled work requests that have not completed. It is empty for a responder's
    /// QP.
    std::optional<std::uint32_t> outstanding;
    Closure on_stopped;  ///< It runs once, and is null afterwards.
  };

  QpReaper(Verbs& verbs, const EventReporter& reporter) : verbs_(verbs), reporter_(reporter) {}

  /// Returns null if the QP has stopped, or else a function that tries again. `wr_id` is the one
  /// that its work requests carry.
  StopRetrier add(std::uint64_t wr_id, ClosingQp closing);
  void onCompletion(const ibv_wc& wc);
  /// Returns OK if no QP is left.
  Status retryAll();
  /// Leaves the remaining QPs to the kernel, when their NIC is about to be destroyed.
  void leakAll();

 private:
  /// Returns OK if the QP has stopped, whether or not it could be destroyed.
  Status tryClose(ClosingQp& closing);
  bool tryStop(const ClosingQp& closing) const;

  Verbs& verbs_;
  const EventReporter& reporter_;
  std::map<std::uint64_t, ClosingQp> undestroyed_;
  Status last_error_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
