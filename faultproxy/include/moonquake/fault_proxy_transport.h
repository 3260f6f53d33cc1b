// A transport that forwards every call to another, and can refuse or delay submissions and
// misreport statuses.
//
// Threading. The rules of Transport apply. `resetPolicy`, `setFaults` and `submitCount` may be
// called on any thread while traffic flows. The same seed and the same order of calls give the same
// faults.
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

/// The common transport faults. The defaults inject none.
struct FaultPolicy {
  double submit_fail_rate = 0.0;      ///< The chance that a whole submission is refused.
  double status_corrupt_rate = 0.0;   ///< The chance that a COMPLETED task reads FAILED.
  std::uint64_t submit_delay_us = 0;  ///< Applies to each submission that is not refused.
  int fail_after_n_submits = -1;      ///< Refuses every submission after this many; -1 for never.
  bool fail_install = false;
  std::uint64_t seed = 1;
};

/// Decides the faults that a FaultPolicy cannot express. The default methods inject none. A proxy
/// calls them one at a time, on any thread and under its locks, so they must not call the proxy.
class TransportFaults {
 public:
  virtual ~TransportFaults() = default;

  virtual bool failInstall() { return false; }

  /// To refuse a submission, returns how many of its leading requests are still accepted.
  virtual std::optional<std::size_t> refuseSubmit(const std::vector<Request>& /*requests*/) {
    return std::nullopt;
  }

  /// Returns how long the accepted requests of a submission wait. It is not called if there are
  /// none.
  virtual Duration delaySubmit(const std::vector<Request>& /*requests*/) { return {}; }

  /// Returns the terminal status to report in place of `actual`. It is called once for each task,
  /// when the inner transport first reports a terminal status.
  virtual TransferStatusEnum corruptStatus(const Request& /*request*/, TransferStatusEnum actual) {
    return actual;
  }
};

class FaultProxyTransport : public Transport {
 public:
  /// With this constructor, a delay sleeps on the submitter's thread.
  explicit FaultProxyTransport(std::shared_ptr<Transport> inner, const FaultPolicy& policy = {});
  /// With this constructor, a delay never blocks: the tasks are accepted at once, read PENDING, and
  /// reach `inner` later, from `executor`. Until then, aborting them, withdrawing their memory or
  /// uninstalling ends them. `env` and `executor` must outlive the proxy, which may be created and
  /// destroyed on any thread.
  FaultProxyTransport(std::shared_ptr<Transport> inner, const FaultPolicy& policy, Env& env,
                      Executor& executor);
  ~FaultProxyTransport() override;

  /// Also restarts the policy's random numbers and `submitCount`. A terminal status that has
  /// already been read does not change.
  void resetPolicy(const FaultPolicy& policy);
  /// These faults apply in addition to the policy's. Null removes them.
  void setFaults(std::shared_ptr<TransportFaults> faults);
  /// Counts the calls of `submitTransferTasks`, including the refused ones.
  int submitCount() const;

  Status install(std::string& local_segment_name, std::shared_ptr<ControlService> control,
                 std::shared_ptr<Topology> topology,
                 std::shared_ptr<Config> config = nullptr) override;
  Status uninstall() override;

  Status allocateSubBatch(SubBatchRef& batch, std::size_t max_size) override;
  Status freeSubBatch(SubBatchRef& batch) override;
  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override;
  Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) override;
  Status getRunStatus(SubBatchRef batch, int first_task_id, TransferStatus& status,
                      std::size_t& count) override;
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
  struct Impl;
  std::shared_ptr<Transport> inner_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace moonquake
