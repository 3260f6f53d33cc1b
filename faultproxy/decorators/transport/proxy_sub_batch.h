// The sub-batch of a FaultProxyTransport. It numbers its tasks itself, because a deferred task
// reaches the inner sub-batch late or never.
//
// Thread-safe. Its lock serializes the calls on the inner sub-batch, including those that an
// executor makes for deferred tasks.
#pragma once

#include <moonquake/transport.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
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
  Status getStatus(int task_id, FaultChooser& chooser, TransferStatus& status, std::size_t& count);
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
    int inner_id = -1;                ///< It is -1 until the task has reached the inner transport.
    bool injected = false;            ///< Whether it has an injected result.
    bool corruption_decided = false;  ///< Set once the chooser has been asked about its status.

    bool deferred() const { return inner_id < 0 && !injected; }
  };

  bool has(int task_id) const { return task_id >= 0 && std::cmp_less(task_id, tasks_.size()); }
  void inject(std::size_t task, TransferStatus status, FailureReason reason,
              std::string detail = {});
  /// Asks the chooser about tasks whose true status is `actual`. Returns how many precede the first
  /// that it corrupts.
  std::size_t corrupt(std::size_t first, std::size_t count, FaultChooser& chooser,
                      TransferStatusEnum actual);
  /// The inner transport accepts `accepted` leading requests, and numbers them from `first_id`.
  Status submitInner(const std::vector<Request>& requests, int& first_id, std::size_t& accepted);
  void reportProgress(std::unique_lock<std::mutex> lock) const;

  Transport& inner_;
  mutable std::mutex mutex_;
  Transport::SubBatchRef inner_batch_;
  bool progress_forwarded_ = false;
  bool any_deferred_ = false;
  std::vector<Request> requests_;
  std::vector<ProxiedTask> tasks_;
  std::map<std::size_t, InjectedResult> injected_;
  std::shared_ptr<ProxySubBatch> self_;
};

}  // namespace moonquake::faultproxy
