#include "bindings/c/multi_target_batch.h"

#include <fmt/core.h>

#include <map>
#include <utility>

namespace moonquake::bindings {
namespace {

struct TargetRequests {
  segment_id_t id = 0;
  SegmentID segment = 0;
  std::vector<Request> requests{};
};

Request toRequest(const transfer_request_t& given, TransportType hint) {
  return {.opcode = given.opcode == OPCODE_WRITE ? Request::WRITE : Request::READ,
          .source = given.source,
          .target_offset = given.target_offset,
          .length = given.length,
          .transport_hint = hint};
}

}  // namespace

Status unknownBatch(batch_id_t id) {
  return Status::NotFound(fmt::format("batch {} is unknown: it was freed, or never allocated", id));
}

Status MultiTargetBatch::submit(const transfer_request_t* requests, std::size_t count,
                                const std::optional<Notification>& notification,
                                TransportType hint) {
  if (notification && count == 0) {
    return Status::InvalidArgument("a notification needs a request to follow");
  }
  const MutexLock lock(mutex_);
  if (freed_) return unknownBatch(id_);
  if (count > capacity_ - locations_.size()) {
    return Status::TooManyRequests(
        fmt::format("batch {} is full: its capacity is {}, it has {} tasks, and {} more were given",
                    id_, capacity_, locations_.size(), count));
  }

  const std::size_t first_new = target_batches_.size();
  std::vector<TargetRequests> targets;
  std::map<segment_id_t, std::size_t> target_index;
  std::vector<TaskLocation> locations;
  locations.reserve(count);
  for (const transfer_request_t& request : std::span(requests, count)) {
    Status status;
    const auto [entry, is_new] = target_index.try_emplace(request.target_id, targets.size());
    if (is_new) {
      targets.push_back({request.target_id});
      if (targets.size() == 1) targets.back().requests.reserve(count);
      status = segments_.find(request.target_id, targets.back().segment);
    }
    if (request.opcode != OPCODE_READ && request.opcode != OPCODE_WRITE) {
      status = Status::InvalidArgument("its opcode is neither OPCODE_READ nor OPCODE_WRITE");
    }
    if (!status.ok()) return status.withContext(fmt::format("request {}", locations.size()));
    TargetRequests& target = targets[entry->second];
    locations.push_back({first_new + entry->second, target.requests.size()});
    target.requests.push_back(toRequest(request, hint));
  }

  for (TargetRequests& target : targets) {
    TargetBatch target_batch{.notifies = notification.has_value()};
    const Status status =
        adapter_.submit(target.segment, target.requests, notification ? &*notification : nullptr,
                        target_batch.batch);
    if (!status.ok()) {
      cancelAndFreeFrom(first_new);
      return status.withContext(fmt::format("the requests for segment {}", target.id));
    }
    target_batches_.push_back(std::move(target_batch));
  }
  locations_.insert(locations_.end(), locations.begin(), locations.end());
  return {};
}

Status MultiTargetBatch::poll(std::size_t task, transfer_status_t& status, Status& failure_cause) {
  const MutexLock lock(mutex_);
  if (freed_) return unknownBatch(id_);
  if (task >= locations_.size()) {
    return Status::InvalidArgument(
        fmt::format("batch {} has no task {}: it has {} tasks", id_, task, locations_.size()));
  }
  TargetBatch& target_batch = target_batches_[locations_[task].target_batch];
  TransferStatus task_status;
  if (Status queried = adapter_.engine().getTransferStatus(target_batch.batch,
                                                           locations_[task].task, task_status);
      !queried.ok()) {
    return queried;
  }
  const std::optional<Status> outcome =
      isTerminal(task_status.s) ? outcomeOf(target_batch, locations_[task].task, task_status.s)
                                : std::nullopt;
  if (!outcome) {
    status = {STATUS_PENDING, 0};
  } else if (outcome->ok()) {
    status = {STATUS_COMPLETED, task_status.transferred_bytes};
  } else {
    // NIXL would mistake TIMEOUT, CANCELED and INVALID for success.
    status = {STATUS_FAILED, 0};
    if (!std::exchange(target_batch.failure_reported, true)) {
      failure_cause = outcome->withContext(fmt::format("batch {} has a failed task", id_));
    }
  }
  return {};
}

std::optional<Status> MultiTargetBatch::outcomeOf(TargetBatch& target_batch, std::size_t task,
                                                  TransferStatusEnum task_status) const {
  TransferEngine& engine = adapter_.engine();
  if (target_batch.notifies) {
    TransferStatus batch_status;
    if (!target_batch.outcome && engine.getTransferStatus(target_batch.batch, batch_status).ok() &&
        isTerminal(batch_status.s)) {
      target_batch.outcome = engine.waitTransferCompletion(target_batch.batch);
    }
    return target_batch.outcome;
  }
  if (task_status == COMPLETED) return Status();
  TaskReport report;
  engine.getTaskReport(target_batch.batch, task, report);
  return Status::Unavailable(toString(report));
}

void MultiTargetBatch::free() {
  const MutexLock lock(mutex_);
  freed_ = true;
  cancelAndFreeFrom(0);
}

void MultiTargetBatch::cancelAndFreeFrom(std::size_t first) {
  for (std::size_t i = first; i < target_batches_.size(); ++i)
    adapter_.engine().cancelTransfer(target_batches_[i].batch);
  for (std::size_t i = first; i < target_batches_.size(); ++i)
    adapter_.waitAndFree(target_batches_[i].batch);
  target_batches_.resize(first);
}

}  // namespace moonquake::bindings
