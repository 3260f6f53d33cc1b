// The sub-batch of a FaultProxyTransport. It numbers its tasks itself, because a deferred task
// reaches the inner sub-batch late or never.
//
// Thread-safe. Its lock serializes the calls on the inner sub-batch, including those that an
// executor makes for deferred tasks.
#pragma once

#include <moonquake/transport.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "faultproxy/decorators/transport/fault_chooser.h"

namespace moonquake::faultproxy {

class ProxySubBatch final : public Transport::SubBatch {
 public:
  /// The tasks of one deferred submission. It keeps the `ProxySubBatch` alive, but not the inner
  /// sub-batch.
  struct DeferredSubmit {
    std::shared_ptr<ProxySubBatch> batch;
    std::size_t first = 0;
    std::size_t count = 0;
  };
  /// Returns the reason for which a deferred request must fail now, or kNone to leave it waiting.
  using FailureSelector = std::function<FailureReason(const Request&)>;

  /// The returned object lives until `free` succeeds.
  static ProxySubBatch* create(Transport& inner, Transport::SubBatchRef inner_batch);
  ProxySubBatch(Transport& inner, Transport::SubBatchRef inner_batch)
      : inner_(inner), inner_batch_(inner_batch) {}
  Status free();

  std::size_t size() const override;
  Status submit(const std::vector<Request>& requests);
  Status getStatus(int task_id, FaultChooser& chooser, TransferStatus& status);
  void explain(int task_id, TaskReport& report);
  bool abortTask(int task_id);

  DeferredSubmit defer(const std::vector<Request>& requests);
  /// Passes those of the tasks that are still deferred to the inner transport.
  void submitDeferred(const DeferredSubmit& deferred);
  void failDeferred(const DeferredSubmit& deferred, const FailureSelector& selector);

 private:
  /// A terminal status that the proxy reports in place of the inner transport's.
  struct InjectedResult {
    TransferStatus status;
    FailureReason reason = FailureReason::kNone;
    std::string detail;
  };

  struct ProxiedTask {
    bool deferred() const { return !inner_id && !injected_result; }
    void setResult(TransferStatus status, FailureReason reason, std::string detail = {}) {
      injected_result =
          std::make_unique<InjectedResult>(InjectedResult{status, reason, std::move(detail)});
    }

    Request request;
    std::optional<int> inner_id{};
    std::unique_ptr<InjectedResult> injected_result{};
    bool corruption_decided = false;  ///< Set once the chooser has been asked about its status.
  };

  ProxiedTask* find(int task_id);
  /// Sets `accepted` to the inner task ids of the leading requests that the inner transport
  /// accepted.
  Status submitInner(const std::vector<Request>& requests, std::vector<int>& accepted);
  void reportProgress(std::unique_lock<std::mutex> lock) const;

  Transport& inner_;
  mutable std::mutex mutex_;
  Transport::SubBatchRef inner_batch_;
  bool progress_forwarded_ = false;
  std::vector<ProxiedTask> tasks_;
  std::shared_ptr<ProxySubBatch> self_;
};

}  // namespace moonquake::faultproxy
