// A proxy's sub-batch. It numbers tasks itself, because a deferred task reaches the inner sub-batch
// late or never.
//
// Thread-safe: its lock keeps the calls on the inner sub-batch one at a time, although those for
// deferred tasks come from an executor.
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

class ProxyBatch final : public Transport::SubBatch {
 public:
  /// The tasks of one deferred submission. It keeps the object, but not the inner sub-batch, alive.
  struct Deferred {
    std::shared_ptr<ProxyBatch> batch;
    std::size_t first = 0;
    std::size_t count = 0;
  };
  /// Why a deferred request must now end, or kNone.
  using Verdict = std::function<FailureReason(const Request&)>;

  /// The result lives until `free` succeeds.
  static ProxyBatch* create(Transport& inner, Transport::SubBatchRef inner_batch);
  ProxyBatch(Transport& inner, Transport::SubBatchRef inner_batch)
      : inner_(inner), inner_batch_(inner_batch) {}
  Status free();

  std::size_t size() const override;
  Status submit(const std::vector<Request>& requests);
  Status getStatus(int task_id, FaultChooser& chooser, TransferStatus& status);
  void explain(int task_id, TaskReport& report);
  bool abort(int task_id);

  Deferred defer(const std::vector<Request>& requests);
  /// Submits those of the tasks that are still deferred.
  void release(const Deferred& deferred);
  void end(const Deferred& deferred, const Verdict& verdict);

 private:
  /// An end that the proxy reports by itself.
  struct Ending {
    TransferStatus status;
    FailureReason reason = FailureReason::kNone;
    std::string detail;
  };

  struct Task {
    bool deferred() const { return !inner_id && !ending; }
    void end(TransferStatus status, FailureReason reason, std::string detail = {}) {
      ending = std::make_unique<Ending>(Ending{status, reason, std::move(detail)});
    }

    Request request;
    std::optional<int> inner_id{};
    std::unique_ptr<Ending> ending{};
    bool judged = false;  ///< Whether to corrupt its status has been decided.
  };

  Task* find(int task_id);
  /// Sets `accepted` to the inner numbers of the first requests, those that were accepted.
  Status submitInner(const std::vector<Request>& requests, std::vector<int>& accepted);
  void reportProgress(std::unique_lock<std::mutex> lock) const;

  Transport& inner_;
  mutable std::mutex mutex_;
  Transport::SubBatchRef inner_batch_;
  bool progress_forwarded_ = false;
  std::vector<Task> tasks_;
  std::shared_ptr<ProxyBatch> self_;
};

}  // namespace moonquake::faultproxy
