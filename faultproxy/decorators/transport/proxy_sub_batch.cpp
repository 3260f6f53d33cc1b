#include "faultproxy/decorators/transport/proxy_sub_batch.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace moonquake::faultproxy {

ProxyBatch* ProxyBatch::create(Transport& inner, Transport::SubBatchRef inner_batch) {
  auto batch = std::make_shared<ProxyBatch>(inner, inner_batch);
  batch->self_ = batch;
  return batch.get();
}

Status ProxyBatch::free() {
  std::shared_ptr<ProxyBatch> self;  // Outlives the lock, which is part of it.
  const std::lock_guard lock(mutex_);
  if (Status status = inner_.freeSubBatch(inner_batch_); !status.ok()) return status;
  for (Task& task : tasks_) {
    if (task.deferred()) task.end({CANCELED}, FailureReason::kCanceled);
  }
  on_progress = nullptr;
  self = std::move(self_);
  return {};
}

std::size_t ProxyBatch::size() const {
  const std::lock_guard lock(mutex_);
  return tasks_.size();
}

Status ProxyBatch::submit(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  std::vector<int> accepted;
  Status status = submitInner(requests, accepted);
  if (tasks_.empty()) tasks_.reserve(accepted.size());
  for (std::size_t i = 0; i < accepted.size(); ++i) tasks_.push_back({requests[i], accepted[i]});
  return status;
}

Status ProxyBatch::getStatus(int task_id, FaultChooser& chooser, TransferStatus& status) {
  const std::lock_guard lock(mutex_);
  Task* task = find(task_id);
  if (!task) return Status::InvalidArgument("no task " + std::to_string(task_id) + " here");
  if (task->ending || task->deferred()) {
    status = task->ending ? task->ending->status : TransferStatus{PENDING};
    return {};
  }

  Status result = inner_.getTransferStatus(inner_batch_, *task->inner_id, status);
  if (!result.ok() || !isTerminal(status.s) || std::exchange(task->judged, true)) return result;
  const TransferStatusEnum lie = chooser.corruptStatus(task->request, status.s);
  if (lie == status.s) return {};

  std::string detail = "injected fault: the true status was " + std::string(toString(status.s));
  status = {lie, lie == COMPLETED ? task->request.length : 0};
  task->end(status, FailureReason::kTransport, std::move(detail));
  return {};
}

void ProxyBatch::explain(int task_id, TaskReport& report) {
  const std::lock_guard lock(mutex_);
  const Task* task = find(task_id);
  if (!task || task->deferred()) return;
  if (!task->ending) {
    inner_.explainTask(inner_batch_, *task->inner_id, report);
  } else if (task->ending->status.s != COMPLETED) {
    report.reason = task->ending->reason;
    report.detail = task->ending->detail;
  }
}

bool ProxyBatch::abort(int task_id) {
  const std::lock_guard lock(mutex_);
  Task* task = find(task_id);
  if (!task) return true;
  if (task->deferred()) task->end({CANCELED}, FailureReason::kCanceled);
  const bool quiet = task->ending || inner_.abortTask(inner_batch_, *task->inner_id);
  // A quiet task's route may be gone by the time its request is shown to a TransportFaults.
  if (quiet) task->request.route = nullptr;
  return quiet;
}

ProxyBatch::Deferred ProxyBatch::defer(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  const std::size_t first = tasks_.size();
  for (const Request& request : requests) tasks_.push_back({request});
  return {self_, first, requests.size()};
}

void ProxyBatch::release(const Deferred& deferred) {
  std::unique_lock lock(mutex_);
  std::vector<Task*> waiting;
  std::vector<Request> requests;
  for (Task& task : std::span(tasks_).subspan(deferred.first, deferred.count)) {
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
      waiting[i]->end({FAILED}, FailureReason::kRefused, status.message());
    }
  }
  if (accepted.size() < waiting.size()) reportProgress(std::move(lock));
}

void ProxyBatch::end(const Deferred& deferred, const Verdict& verdict) {
  std::unique_lock lock(mutex_);
  bool ended = false;
  for (Task& task : std::span(tasks_).subspan(deferred.first, deferred.count)) {
    const FailureReason reason = task.deferred() ? verdict(task.request) : FailureReason::kNone;
    if (reason == FailureReason::kNone) continue;
    const TransferStatusEnum status = reason == FailureReason::kCanceled ? CANCELED : FAILED;
    task.end({status}, reason, "it ended during an injected delay");
    ended = true;
  }
  if (ended) reportProgress(std::move(lock));
}

ProxyBatch::Task* ProxyBatch::find(int task_id) {
  return task_id >= 0 && std::cmp_less(task_id, tasks_.size()) ? &tasks_[task_id] : nullptr;
}

Status ProxyBatch::submitInner(const std::vector<Request>& requests, std::vector<int>& accepted) {
  // Only once, since from then on the inner transport may read it on any thread.
  if (!std::exchange(progress_forwarded_, true)) inner_batch_->on_progress = on_progress;
  const std::size_t first = inner_batch_->size();
  Status status = inner_.submitTransferTasks(inner_batch_, requests);
  accepted.resize(status.ok() ? requests.size()
                              : std::min(requests.size(), inner_batch_->size() - first));
  std::iota(accepted.begin(), accepted.end(), static_cast<int>(first));
  return status;
}

void ProxyBatch::reportProgress(std::unique_lock<std::mutex> lock) const {
  const Closure report = on_progress;
  lock.unlock();
  if (report) report();
}

}  // namespace moonquake::faultproxy
