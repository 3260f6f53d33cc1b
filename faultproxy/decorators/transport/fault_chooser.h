// Decides a proxy's faults, from its policy and its TransportFaults together. Thread-safe.
#pragma once

#include <moonquake/fault_proxy_transport.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace moonquake::faultproxy {

class FaultChooser {
 public:
  explicit FaultChooser(const FaultPolicy& policy) { resetPolicy(policy); }

  void resetPolicy(const FaultPolicy& policy);
  void setFaults(std::shared_ptr<TransportFaults> faults);
  std::int64_t submitCount() const;

  // As in TransportFaults. `refuseSubmit` also counts the submission.
  bool failInstall();
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests);
  Duration delaySubmit(const std::vector<Request>& requests);
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual);

 private:
  mutable std::mutex mutex_;
  FaultPolicy policy_;
  std::shared_ptr<TransportFaults> faults_;
  std::atomic<bool> may_corrupt_{false};  ///< So that an idle proxy takes no lock for each task.
  std::int64_t submits_ = 0;
  // Two random streams, so that the moments at which a caller polls do not move the refusals.
  std::uint64_t submit_stream_ = 0;
  std::uint64_t status_stream_ = 0;
};

}  // namespace moonquake::faultproxy
