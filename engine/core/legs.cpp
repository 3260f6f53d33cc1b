#include "engine/core/legs.h"

#include <fmt/core.h>

namespace moonquake {
namespace {

/// For a transport that gives no reason of its own.
TaskReport plainReport(const Task& task) {
  const TransferStatusEnum status = task.status.s;
  FailureReason reason = FailureReason::kTransport;
  if (status == TIMEOUT) reason = FailureReason::kTimeout;
  if (status == CANCELED) reason = FailureReason::kCanceled;
  return {
      .reason = reason,
      .detail = fmt::format("{} reported {}", task.leg->transport->getName(), toString(status))};
}

}  // namespace

void fault(Task& task, TransferStatusEnum status, Failure failure) {
  if (failure.reason != FailureReason::kUnreachable) task.failed_on |= maskOf(task.transport);
  task.phase = Task::Phase::kFaulted;
  task.status.s = status;
  task.failure = std::move(failure);
}

Status Legs::legFor(TransportType type, std::size_t count, Leg*& leg) {
  std::shared_ptr<Transport> transport = transports_.get(type);
  if (!transport) return Status::Unavailable("it is not installed");
  // Tasks that come back to a transport can fill its first sub-batch.
  for (Leg& existing : legs_) {
    if (existing.transport != transport || existing.sub_batch->size() + count > capacity_) continue;
    leg = &existing;
    return {};
  }
  Transport::SubBatchRef sub_batch = nullptr;
  if (Status status = transport->allocateSubBatch(sub_batch, capacity_); !status.ok())
    return status;
  sub_batch->on_progress = on_progress_;
  leg = &legs_.emplace_back(Leg{std::move(transport), sub_batch});
  return {};
}

void Legs::submit(TransportType type, std::span<Task* const> tasks) {
  Leg* leg = nullptr;
  std::size_t next_index = 0;
  std::size_t end_index = 0;
  Status status = legFor(type, tasks.size(), leg);
  if (status.ok()) {
    std::vector<Request> requests;
    requests.reserve(tasks.size());
    for (Task* task : tasks) requests.emplace_back(task->request).route = &task->route;
    next_index = leg->sub_batch->size();
    status = leg->transport->submitTransferTasks(leg->sub_batch, requests);
    end_index = status.ok() ? next_index + tasks.size() : leg->sub_batch->size();
  }

  for (Task* task : tasks) {
    if (next_index >= end_index) {
      fault(*task, FAILED, {FailureReason::kRefused, status.message()});
      continue;
    }
    task->phase = Task::Phase::kRunning;
    task->status = {PENDING, 0};
    task->failure = {};
    task->leg = leg;
    task->index_in_leg = static_cast<int>(next_index++);
  }
}

void Legs::poll(Task& task) {
  Transport& transport = *task.leg->transport;
  const Transport::SubBatchRef sub_batch = task.leg->sub_batch;
  TransferStatus seen;
  if (Status status = transport.getTransferStatus(sub_batch, task.index_in_leg, seen);
      !status.ok()) {
    // Nothing is known of the attempt, so it may be left behind only once it is quiet.
    if (abort(task)) fault(task, FAILED, {FailureReason::kTransport, status.message()});
    return;
  }
  task.status = {isTerminal(seen.s) ? seen.s : PENDING, seen.transferred_bytes};
  if (task.status.s == PENDING || task.status.s == COMPLETED) return;

  TaskReport report = plainReport(task);
  transport.explainTask(sub_batch, task.index_in_leg, report);
  if (report.reason == FailureReason::kNone) report = plainReport(task);
  fault(task, seen.s,
        {report.reason, std::move(report.detail), report.nic, report.completion_status});
}

bool Legs::abort(const Task& task) {
  return task.leg->transport->abortTask(task.leg->sub_batch, task.index_in_leg);
}

void Legs::release() {
  for (Leg& leg : legs_) leg.transport->freeSubBatch(leg.sub_batch);
  legs_.clear();
}

}  // namespace moonquake
