// A transport that forwards everything to another, and on the way refuses, delays or misreports.
//
// Threading. As any Transport's; `resetPolicy`, `setFaults` and `submitCount` may be called on any
// thread while traffic flows. The same seed and the same order of calls give the same faults.
#pragma once

#include <moonquake/env.h>
#include <moonquake/transport.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace moonquake {

/// The common faults. The defaults inject none.
struct FaultPolicy {
  double submit_fail_rate = 0.0;      ///< The chance that a submission is refused whole.
  double status_corrupt_rate = 0.0;   ///< The chance that a COMPLETED task reads FAILED.
  std::uint64_t submit_delay_us = 0;  ///< Before each submission that is not refused.
  int fail_after_n_submits = -1;      ///< Refuses every submission after so many; -1 for never.
  bool fail_install = false;
  std::uint64_t seed = 1;
};

/// Decides the faults that a FaultPolicy cannot express. Each default injects none. One proxy calls
/// these one at a time, on any thread and under its locks, so they must not call the proxy.
class TransportFaults {
 public:
  virtual ~TransportFaults() = default;

  virtual bool failInstall() { return false; }

  /// To refuse a submission, returns how many of its first requests are accepted all the same.
  virtual std::optional<std::size_t> refuseSubmit(const std::vector<Request>& /*requests*/) {
    return std::nullopt;
  }

  /// How long the accepted requests of a submission wait. Not asked if there are none.
  virtual Duration delaySubmit(const std::vector<Request>& /*requests*/) { return {}; }

  /// The terminal status to report in place of `actual`. Asked once for each task, when the inner
  /// transport first reports it terminal.
  virtual TransferStatusEnum corruptStatus(const Request& /*request*/, TransferStatusEnum actual) {
    return actual;
  }
};

class FaultProxyTransport : public Transport {
 public:
  /// A delay sleeps on the submitter's thread.
  explicit FaultProxyTransport(std::shared_ptr<Transport> inner, const FaultPolicy& policy = {});
  /// Never blocks: delayed tasks are accepted at once, read PENDING, and reach `inner` later, from
  /// `executor`. Until then, aborting them, withdrawing their memory or uninstalling ends them.
  /// `env` and `executor` must outlive the proxy, which may be made and destroyed on any thread.
  FaultProxyTransport(std::shared_ptr<Transport> inner, const FaultPolicy& policy, Env& env,
                      Executor& executor);
  ~FaultProxyTransport() override;

  /// Also restarts the policy's random numbers and `submitCount`. A status that has been read
  /// stays.
  void resetPolicy(const FaultPolicy& policy);
  /// These faults apply as well as the policy's. Null removes them.
  void setFaults(std::shared_ptr<TransportFaults> faults);
  /// Calls of `submitTransferTasks`, refused ones too.
  int submitCount() const;

  Status install(std::string& local_segment_name, std::shared_ptr<ControlService> control,
                 std::shared_ptr<Topology> topology,
                 std::shared_ptr<Config> config = nullptr) override;
  Status uninstall() override;

  Status allocateSubBatch(SubBatchRef& batch, std::size_t max_size) override;
  Status freeSubBatch(SubBatchRef& batch) override;
  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override;
  Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) override;
  void explainTask(SubBatchRef batch, int task_id, TaskReport& report) override;
  bool abortTask(SubBatchRef batch, int task_id) override;

  Status addMemoryBuffer(BufferDesc& desc, const MemoryOptions& options) override;
  Status addMemoryBuffer(std::vector<BufferDesc>& descs, const MemoryOptions& options) override;
  Status removeMemoryBuffer(BufferDesc& desc) override;
  void withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done) override;
  void fencePeer(const std::string& peer_name, Closure done) override;

  Status allocateLocalMemory(void** addr, std::size_t size, MemoryOptions& options) override;
  Status freeLocalMemory(void* addr, std::size_t size) override;
  bool warmupMemory(void* addr, std::size_t length) override;

  const char* getName() const override;
  Capabilities capabilities() const override;

 private:
  struct Parts;
  std::shared_ptr<Transport> inner_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace moonquake
