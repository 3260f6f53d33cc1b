#include "faultproxy/decorators/transport/proxy_sub_batch.h"

#include <algorithm>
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
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    if (tasks_[task].deferred()) inject(task, {CANCELED}, FailureReason::kCanceled);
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
  int id = 0;
  std::size_t accepted = 0;
  Status status = submitInner(requests, id, accepted);
  requests_.insert(requests_.end(), requests.begin(), requests.begin() + accepted);
  tasks_.resize(requests_.size());
  for (ProxiedTask& task : std::span(tasks_).last(accepted)) task.inner_id = id++;
  return status;
}

Status ProxySubBatch::getStatus(int task_id, FaultChooser& chooser, TransferStatus& status,
                                std::size_t& count) {
  const std::lock_guard lock(mutex_);
  if (!has(task_id)) return Status::InvalidArgument("no task " + std::to_string(task_id) + " here");
  const std::size_t first = task_id;
  const ProxiedTask& head = tasks_[first];
  count = std::min(count, tasks_.size() - first);
  if (head.deferred()) {
    const auto run = std::span(tasks_).subspan(first, count);
    count = std::ranges::find_if_not(run, &ProxiedTask::deferred) - run.begin();
    status = {PENDING};
    return {};
  }
  if (!head.injected) {
    if (Status result = inner_.getRunStatus(inner_batch_, head.inner_id, status, count);
        !result.ok())
      return result;
    // Only a deferral or an injected result makes the inner run differ from ours.
    if (any_deferred_ || !injected_.empty()) {
      std::size_t alike = 1;
      while (alike < count && !tasks_[first + alike].injected &&
             std::cmp_equal(tasks_[first + alike].inner_id, head.inner_id + alike)) {
        ++alike;
      }
      count = alike;
    }
    if (isTerminal(status.s)) count = corrupt(first, count, chooser, status.s);
  }
  if (head.injected) {
    status = injected_.at(first).status;
    count = 1;
  }
  return {};
}

std::size_t ProxySubBatch::corrupt(std::size_t first, std::size_t count, FaultChooser& chooser,
                                   TransferStatusEnum actual) {
  const bool may_corrupt = chooser.mayCorrupt();
  for (std::size_t task = first; task < first + count; ++task) {
    if (std::exchange(tasks_[task].corruption_decided, true) || !may_corrupt) continue;
    const TransferStatusEnum injected = chooser.corruptStatus(requests_[task], actual);
    if (injected == actual) continue;
    inject(task, {injected, injected == COMPLETED ? requests_[task].length : 0},
           FailureReason::kTransport,
           "injected fault: the true status was " + std::string(toString(actual)));
    return task - first;
  }
  return count;
}

void ProxySubBatch::inject(std::size_t task, TransferStatus status, FailureReason reason,
                           std::string detail) {
  tasks_[task].injected = true;
  injected_[task] = {status, reason, std::move(detail)};
}

void ProxySubBatch::explain(int task_id, TaskReport& report) {
  const std::lock_guard lock(mutex_);
  if (!has(task_id) || tasks_[task_id].deferred()) return;
  if (!tasks_[task_id].injected)
    return inner_.explainTask(inner_batch_, tasks_[task_id].inner_id, report);
  const InjectedResult& result = injected_.at(task_id);
  if (result.status.s == COMPLETED) return;
  report.reason = result.reason;
  report.detail = result.detail;
}

bool ProxySubBatch::abortTask(int task_id) {
  const std::lock_guard lock(mutex_);
  if (!has(task_id)) return true;
  const ProxiedTask& task = tasks_[task_id];
  if (task.deferred()) inject(task_id, {CANCELED}, FailureReason::kCanceled);
  const bool quiescent = task.injected || inner_.abortTask(inner_batch_, task.inner_id);
  // The route of a quiescent task may be freed before its request is passed to a TransportFaults.
  if (quiescent) requests_[task_id].route = nullptr;
  return quiescent;
}

ProxySubBatch::DeferredSubmit ProxySubBatch::defer(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  const std::size_t first = tasks_.size();
  requests_.insert(requests_.end(), requests.begin(), requests.end());
  tasks_.resize(requests_.size());
  any_deferred_ = true;
  return {self_, first, requests.size()};
}

void ProxySubBatch::submitDeferred(const DeferredSubmit& deferred) {
  std::unique_lock lock(mutex_);
  std::vector<std::size_t> waiting;
  std::vector<Request> requests;
  for (std::size_t task = deferred.first; task < deferred.first + deferred.count; ++task) {
    if (!tasks_[task].deferred()) continue;
    waiting.push_back(task);
    requests.push_back(requests_[task]);
  }
  if (waiting.empty()) return;

  int id = 0;
  std::size_t accepted = 0;
  const Status status = submitInner(requests, id, accepted);
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    if (i < accepted) {
      tasks_[waiting[i]].inner_id = id++;
    } else {
      inject(waiting[i], {FAILED}, FailureReason::kRefused, status.message());
    }
  }
  if (accepted < waiting.size()) reportProgress(std::move(lock));
}

void ProxySubBatch::failDeferred(const DeferredSubmit& deferred, const FailureSelector& selector) {
  std::unique_lock lock(mutex_);
  bool ended = false;
  for (std::size_t task = deferred.first; task < deferred.first + deferred.count; ++task) {
    const FailureReason reason =
        tasks_[task].deferred() ? selector(requests_[task]) : FailureReason::kNone;
    if (reason == FailureReason::kNone) continue;
    const TransferStatusEnum status = reason == FailureReason::kCanceled ? CANCELED : FAILED;
    inject(task, {status}, reason, "it ended during an injected delay");
    ended = true;
  }
  if (ended) reportProgress(std::move(lock));
}

Status ProxySubBatch::submitInner(const std::vector<Request>& requests, int& first_id,
                                  std::size_t& accepted) {
  // The callback is set only once, since the inner transport may then read it on any thread.
  if (!std::exchange(progress_forwarded_, true)) inner_batch_->on_progress = on_progress;
  const std::size_t first = inner_batch_->size();
  first_id = static_cast<int>(first);
  Status status = inner_.submitTransferTasks(inner_batch_, requests);
  accepted =
      status.ok() ? requests.size() : std::min(requests.size(), inner_batch_->size() - first);
  return status;
}

void ProxySubBatch::reportProgress(std::unique_lock<std::mutex> lock) const {
  const Closure report = on_progress;
  lock.unlock();
  if (report) report();
}

}  // namespace moonquake::faultproxy
