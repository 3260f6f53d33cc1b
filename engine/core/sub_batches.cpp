#include "engine/core/sub_batches.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace moonquake {
namespace {

/// Builds the report for a transport that gives no reason of its own.
TaskReport defaultReport(const Transport& transport, TransferStatusEnum status) {
  FailureReason reason = FailureReason::kTransport;
  if (status == TIMEOUT) reason = FailureReason::kTimeout;
  if (status == CANCELED) reason = FailureReason::kCanceled;
  return {.reason = reason,
          .detail = fmt::format("{} reported {}", transport.getName(), toString(status))};
}

/// Returns whether the runs are exactly these requests, in order and with no byte finished.
bool areWhole(std::span<TaskRun* const> runs, const std::vector<Request>& requests) {
  const Request* next = requests.data();
  for (const TaskRun* run : runs) {
    if (run->requests.data() != next || run->finished_bytes > 0) return false;
    next += run->size();
  }
  return next == requests.data() + requests.size();
}

/// Returns the runs' requests, without the bytes that have finished.
std::vector<Request> gather(std::span<TaskRun* const> runs, std::size_t count) {
  std::vector<Request> requests;
  requests.reserve(count);
  for (const TaskRun* run : runs) {
    Request& head = *requests.insert(requests.end(), run->requests.begin(), run->requests.end());
    head.source = static_cast<std::byte*>(head.source) + run->finished_bytes;
    head.target_offset += run->finished_bytes;
    head.length -= run->finished_bytes;
  }
  return requests;
}

}  // namespace

void failAttempt(TaskRun& run, TransferStatusEnum status, TaskFailure failure) {
  if (failure.reason != FailureReason::kUnreachable) run.route.failed_on |= maskOf(run.transport);
  run.phase = TaskRun::Phase::kAttemptFailed;
  run.status.s = status;
  run.failure = std::move(failure);
}

Status SubBatches::findOrAllocate(TransportType type, std::size_t count, OwnedSubBatch*& owned) {
  std::shared_ptr<Transport> transport = transports_.get(type);
  if (!transport) return Status::Unavailable("it is not installed");
  // Retried tasks can fill a transport's first sub-batch, so there may be several.
  for (OwnedSubBatch& existing : sub_batches_) {
    if (existing.transport != transport || existing.ref->size() + count > capacity_) continue;
    owned = &existing;
    return {};
  }
  Transport::SubBatchRef sub_batch = nullptr;
  if (Status status = transport->allocateSubBatch(sub_batch, capacity_); !status.ok())
    return status;
  sub_batch->on_progress = signal_.progressCallback();
  owned = &sub_batches_.emplace_back(OwnedSubBatch{std::move(transport), sub_batch});
  return {};
}

void SubBatches::submit(TransportType type, std::span<TaskRun* const> runs,
                        const std::vector<Request>& submission, std::vector<TaskRun*>& failed) {
  std::size_t count = 0;
  for (const TaskRun* run : runs) count += run->size();
  OwnedSubBatch* owned = nullptr;
  std::size_t accepted = 0;
  Status status = findOrAllocate(type, count, owned);
  if (status.ok()) {
    const std::size_t first_id = owned->ref->size();
    std::vector<SubmittedRun>& submitted = owned->submissions.emplace_front();
    submitted.reserve(runs.size());
    for (std::size_t id = first_id; TaskRun * run : runs) {
      const auto id_offset = static_cast<std::ptrdiff_t>(id - run->first);
      run->attempt =
          &submitted.emplace_back(SubmittedRun{owned, run->route, id_offset, run->size()});
      TaskRoute& route = run->attempt->route;
      route.handover = &owned->handover;
      for (std::size_t task = run->first; Request & request : run->requests) {
        request.route = &route;
        request.task = task++;
      }
      id += run->size();
    }
    status = areWhole(runs, submission)
                 ? owned->transport->submitTransferTasks(owned->ref, submission)
                 : owned->transport->submitTransferTasks(owned->ref, gather(runs, count));
    accepted = status.ok() ? count : owned->ref->size() - first_id;
  }

  for (TaskRun* run : runs) {
    TaskRun* refused = run;
    if (accepted > 0) {
      refused = runs_.split(*run, accepted);
      accepted -= run->size();
      run->phase = TaskRun::Phase::kRunning;
      run->status = {PENDING, run->finished_bytes};
      if (run->failure) run->failure = {};
    }
    if (refused == nullptr) continue;
    failAttempt(*refused, FAILED, {FailureReason::kRefused, status.message()});
    failed.push_back(refused);
  }
}

void SubBatches::poll(TaskRun& run) {
  const OwnedSubBatch& owned = *run.attempt->sub_batch;
  TransferStatus reported;
  std::size_t count = run.size();
  const Status status =
      owned.transport->getRunStatus(owned.ref, run.attempt->idOf(run.first), reported, count);
  runs_.split(run, status.ok() ? std::max<std::size_t>(count, 1) : 1);
  if (!status.ok()) {
    // The attempt's state is unknown, so it may be given up only once it is quiescent.
    if (abort(run, run.first))
      failAttempt(run, FAILED, {FailureReason::kTransport, status.message()});
    return;
  }
  run.status = {isTerminal(reported.s) ? reported.s : PENDING,
                std::min(run.finished_bytes + reported.transferred_bytes, run.request().length)};
  if (run.status.s != PENDING && run.status.s != COMPLETED) explain(run, reported.s);
}

void SubBatches::explain(TaskRun& run, TransferStatusEnum status) {
  if (status == CANCELED && run.attempt->aborted) {
    run.phase = TaskRun::Phase::kAttemptFailed;
    run.interrupted = true;
    // Unless it was stopped itself, the run is resubmitted, so it can end here only with a timeout.
    run.status.s = TIMEOUT;
    run.failure = timeoutFailure();
    return;
  }
  OwnedSubBatch& owned = *run.attempt->sub_batch;
  TaskReport report = defaultReport(*owned.transport, status);
  owned.transport->explainTask(owned.ref, run.attempt->idOf(run.first), report);
  if (const std::optional<Handover> handover = std::exchange(owned.handover, {})) {
    run.finished_bytes += handover->finished_bytes;
    run.status.transferred_bytes = run.finished_bytes;
    run.handover = handover;
  }
  if (report.reason == FailureReason::kNone) report = defaultReport(*owned.transport, status);
  failAttempt(run, status,
              {report.reason, std::move(report.detail), report.nic, report.completion_status});
}

bool SubBatches::abort(const TaskRun& run, std::size_t task) {
  const OwnedSubBatch& owned = *run.attempt->sub_batch;
  run.attempt->aborted = true;
  return owned.transport->abortTask(owned.ref, run.attempt->idOf(task));
}

void SubBatches::releaseIdle(const TaskRun* first) {
  sub_batches_.remove_if([first](OwnedSubBatch& owned) {
    for (const TaskRun* run = first; run != nullptr; run = run->next) {
      if (run->phase == TaskRun::Phase::kRunning && run->attempt->sub_batch == &owned) return false;
    }
    owned.transport->freeSubBatch(owned.ref);
    return true;
  });
}

void SubBatches::release() {
  for (OwnedSubBatch& owned : sub_batches_) owned.transport->freeSubBatch(owned.ref);
  sub_batches_.clear();
}

}  // namespace moonquake
