// Decides which faults a FaultProxyTransport injects, by combining its FaultPolicy and its
// TransportFaults. Thread-safe.
#pragma once

#include <moonquake/fault_proxy_transport.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/util/random.h"

namespace moonquake::faultproxy {

class FaultChooser {
 public:
  explicit FaultChooser(const FaultPolicy& policy) { resetPolicy(policy); }

  void resetPolicy(const FaultPolicy& policy);
  void setFaults(std::shared_ptr<TransportFaults> faults);
  std::int64_t submitCount() const;

  // These have the meanings that TransportFaults gives them. `refuseSubmit` also counts the
  // submission.
  bool failInstall();
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests);
  Duration delaySubmit(const std::vector<Request>& requests);
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual);
  /// Returns false if `corruptStatus` would change nothing.
  bool mayCorrupt() const { return may_corrupt_; }

 private:
  mutable std::mutex mutex_;
  FaultPolicy policy_;
  std::shared_ptr<TransportFaults> faults_;
  std::atomic<bool> may_corrupt_{false};
  std::int64_t submits_ = 0;
  // The generators are separate, so that the timing of a caller's polls does not change which
  // submissions are refused.
  Random submit_random_{0};
  Random status_random_{0};
};

}  // namespace moonquake::faultproxy
