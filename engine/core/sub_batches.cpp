#include "engine/core/sub_batches.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/core/merge.h"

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

/// Leaves in each task's `index_in_leg` the place of its request among these.
std::vector<Request> requestsFor(std::span<Task* const> tasks, bool merge) {
  std::vector<Request> requests;
  requests.reserve(tasks.size());
  while (!tasks.empty()) {
    const std::span<Task* const> run = tasks.first(merge ? mergeableRun(tasks) : 1);
    tasks = tasks.subspan(run.size());
    std::uint64_t length = 0;
    for (Task* task : run) {
      task->index_in_leg = static_cast<int>(requests.size());
      task->merged_at.reset();
      if (run.size() > 1) task->merged_at = length;
      length += task->request.length;
    }
    Request& request = requests.emplace_back(run[0]->request);
    run[0]->route.deadline = run[0]->deadline;
    request.route = &run[0]->route;
    request.length = length;
  }
  return requests;
}

/// Of the bytes that its request has moved.
std::size_t shareOf(const Task& task, std::size_t bytes) {
  return std::min(bytes - std::min(bytes, task.merged_at.value_or(0)), task.request.length);
}

void displace(Task& task) {
  task.phase = Task::Phase::kFaulted;
  task.displaced = true;
  // It is sent again unless it is late, so this is the only way in which it can end from here.
  task.status.s = TIMEOUT;
  task.failure = timeoutFailure();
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

void Legs::submit(TransportType type, std::span<Task* const> tasks, bool merge) {
  const std::vector<Request> requests = requestsFor(tasks, merge);
  Leg* leg = nullptr;
  std::size_t first_index = 0;
  std::size_t accepted = 0;
  Status status = legFor(type, requests.size(), leg);
  if (status.ok()) {
    first_index = leg->sub_batch->size();
    status = leg->transport->submitTransferTasks(leg->sub_batch, requests);
    accepted = status.ok() ? requests.size() : leg->sub_batch->size() - first_index;
  }

  for (Task* task : tasks) {
    if (std::cmp_greater_equal(task->index_in_leg, accepted)) {
      fault(*task, FAILED, {FailureReason::kRefused, status.message()});
      continue;
    }
    task->phase = Task::Phase::kRunning;
    task->status = {PENDING, 0};
    if (task->failure) task->failure = {};
    task->leg = leg;
    task->index_in_leg += static_cast<int>(first_index);
  }
}

void Legs::poll(Task& task) {
  Transport& transport = *task.leg->transport;
  const Transport::SubBatchRef sub_batch = task.leg->sub_batch;
  const auto stopped = task.leg->stopped.find(task.index_in_leg);
  const bool was_stopped = stopped != task.leg->stopped.end();
  if (was_stopped && stopped->second) return displace(task);

  TransferStatus seen;
  if (Status status = transport.getTransferStatus(sub_batch, task.index_in_leg, seen);
      !status.ok()) {
    // Nothing is known of the attempt, so it may be left behind only once it is quiet.
    if (abort(task)) fault(task, FAILED, {FailureReason::kTransport, status.message()});
    return;
  }
  task.status = {isTerminal(seen.s) ? seen.s : PENDING, shareOf(task, seen.transferred_bytes)};
  if (task.status.s == PENDING || task.status.s == COMPLETED) return;
  if (was_stopped) return displace(task);

  TaskReport report = plainReport(task);
  transport.explainTask(sub_batch, task.index_in_leg, report);
  if (report.reason == FailureReason::kNone) report = plainReport(task);
  fault(task, seen.s,
        {report.reason, std::move(report.detail), report.nic, report.completion_status});
}

bool Legs::abort(const Task& task) {
  Leg& leg = *task.leg;
  if (!task.merged_at) return leg.transport->abortTask(leg.sub_batch, task.index_in_leg);
  bool& quiet = leg.stopped[task.index_in_leg];
  if (quiet) return true;
  quiet = leg.transport->abortTask(leg.sub_batch, task.index_in_leg);
  // The transport has no more to say, so nothing else would have the displaced tasks polled.
  if (quiet && leg.sub_batch->on_progress) leg.sub_batch->on_progress();
  return quiet;
}

void Legs::releaseIdle(std::span<Task* const> tasks) {
  for (auto leg = legs_.begin(); leg != legs_.end();) {
    const auto runs_here = [&leg](const Task* task) {
      return task->phase == Task::Phase::kRunning && task->leg == &*leg;
    };
    if (std::ranges::any_of(tasks, runs_here)) {
      ++leg;
    } else {
      leg->transport->freeSubBatch(leg->sub_batch);
      leg = legs_.erase(leg);
    }
  }
}

void Legs::release() {
  for (Leg& leg : legs_) leg.transport->freeSubBatch(leg.sub_batch);
  legs_.clear();
}

}  // namespace moonquake
