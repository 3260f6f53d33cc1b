#include "faultproxy/decorators/transport/proxy_sub_batch.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace moonquake::faultproxy {

ProxySubBatch* ProxySubBatch::create(Transport& inner, Transport::SubBatchRef inner_batch) {
  auto batch = std::make_shared<ProxySubBatch>(inner, inner_batch);
  batch->self_ = batch;
  return batch.get();
}

Status ProxySubBatch::free() {
  // Declared before the lock guard, so that the mutex outlives it.
  std::shared_ptr<ProxySubBatch> self;
  const std::lock_guard lock(mutex_);
  if (Status status = inner_.freeSubBatch(inner_batch_); !status.ok()) return status;
  for (ProxiedTask& task : tasks_) {
    if (task.deferred()) task.setResult({CANCELED}, FailureReason::kCanceled);
  }
  on_progress = nullptr;
  self = std::move(self_);
  return {};
}

std::size_t ProxySubBatch::size() const {
  const std::lock_guard lock(mutex_);
  return tasks_.size();
}

Status ProxySubBatch::submit(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  std::vector<int> accepted;
  Status status = submitInner(requests, accepted);
  if (tasks_.empty()) tasks_.reserve(accepted.size());
  for (std::size_t i = 0; i < accepted.size(); ++i) tasks_.push_back({requests[i], accepted[i]});
  return status;
}

Status ProxySubBatch::getStatus(int task_id, FaultChooser& chooser, TransferStatus& status) {
  const std::lock_guard lock(mutex_);
  ProxiedTask* task = find(task_id);
  if (!task) return Status::InvalidArgument("no task " + std::to_string(task_id) + " here");
  if (task->injected_result || task->deferred()) {
    status = task->injected_result ? task->injected_result->status : TransferStatus{PENDING};
    return {};
  }

  Status result = inner_.getTransferStatus(inner_batch_, *task->inner_id, status);
  if (!result.ok() || !isTerminal(status.s) || std::exchange(task->corruption_decided, true))
    return result;
  const TransferStatusEnum injected = chooser.corruptStatus(task->request, status.s);
  if (injected == status.s) return {};

  std::string detail = "injected fault: the true status was " + std::string(toString(status.s));
  status = {injected, injected == COMPLETED ? task->request.length : 0};
  task->setResult(status, FailureReason::kTransport, std::move(detail));
  return {};
}

void ProxySubBatch::explain(int task_id, TaskReport& report) {
  const std::lock_guard lock(mutex_);
  const ProxiedTask* task = find(task_id);
  if (!task || task->deferred()) return;
  if (!task->injected_result) {
    inner_.explainTask(inner_batch_, *task->inner_id, report);
  } else if (task->injected_result->status.s != COMPLETED) {
    report.reason = task->injected_result->reason;
    report.detail = task->injected_result->detail;
  }
}

bool ProxySubBatch::abortTask(int task_id) {
  const std::lock_guard lock(mutex_);
  ProxiedTask* task = find(task_id);
  if (!task) return true;
  if (task->deferred()) task->setResult({CANCELED}, FailureReason::kCanceled);
  const bool quiescent = task->injected_result || inner_.abortTask(inner_batch_, *task->inner_id);
  // The route of a quiescent task may be freed before its request is passed to a TransportFaults.
  if (quiescent) task->request.route = nullptr;
  return quiescent;
}

ProxySubBatch::DeferredSubmit ProxySubBatch::defer(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  const std::size_t first = tasks_.size();
  for (const Request& request : requests) tasks_.push_back({request});
  return {self_, first, requests.size()};
}

void ProxySubBatch::submitDeferred(const DeferredSubmit& deferred) {
  std::unique_lock lock(mutex_);
  std::vector<ProxiedTask*> waiting;
  std::vector<Request> requests;
  for (ProxiedTask& task : std::span(tasks_).subspan(deferred.first, deferred.count)) {
    if (!task.deferred()) continue;
    waiting.push_back(&task);
    requests.push_back(task.request);
  }
  if (waiting.empty()) return;

  std::vector<int> accepted;
  const Status status = submitInner(requests, accepted);
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    if (i < accepted.size()) {
      waiting[i]->inner_id = accepted[i];
    } else {
      waiting[i]->setResult({FAILED}, FailureReason::kRefused, status.message());
    }
  }
  if (accepted.size() < waiting.size()) reportProgress(std::move(lock));
}

void ProxySubBatch::failDeferred(const DeferredSubmit& deferred, const FailureSelector& selector) {
  std::unique_lock lock(mutex_);
  bool ended = false;
  for (ProxiedTask& task : std::span(tasks_).subspan(deferred.first, deferred.count)) {
    const FailureReason reason = task.deferred() ? selector(task.request) : FailureReason::kNone;
    if (reason == FailureReason::kNone) continue;
    const TransferStatusEnum status = reason == FailureReason::kCanceled ? CANCELED : FAILED;
    task.setResult({status}, reason, "it ended during an injected delay");
    ended = true;
  }
  if (ended) reportProgress(std::move(lock));
}

ProxySubBatch::ProxiedTask* ProxySubBatch::find(int task_id) {
  return task_id >= 0 && std::cmp_less(task_id, tasks_.size()) ? &tasks_[task_id] : nullptr;
}

Status ProxySubBatch::submitInner(const std::vector<Request>& requests,
                                  std::vector<int>& accepted) {
  // The callback is set only once, since the inner transport may then read it on any thread.
  if (!std::exchange(progress_forwarded_, true)) inner_batch_->on_progress = on_progress;
  const std::size_t first = inner_batch_->size();
  Status status = inner_.submitTransferTasks(inner_batch_, requests);
  accepted.resize(status.ok() ? requests.size()
                              : std::min(requests.size(), inner_batch_->size() - first));
  std::iota(accepted.begin(), accepted.end(), static_cast<int>(first));
  return status;
}

void ProxySubBatch::reportProgress(std::unique_lock<std::mutex> lock) const {
  const Closure report = on_progress;
  lock.unlock();
  if (report) report();
}

}  // namespace moonquake::faultproxy
