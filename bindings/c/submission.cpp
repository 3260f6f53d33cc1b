#include "bindings/c/submission.h"

#include <fmt/core.h>

#include <map>
#include <utility>

namespace moonquake::bindings {
namespace {

static_assert(OPCODE_READ == Request::READ && OPCODE_WRITE == Request::WRITE);

/// Reading a whole batch may cost as much as reading all its tasks. So a caller that goes from task
/// to task reads it once in this many.
constexpr std::size_t kTasksPerBatchRead = 32;

bool hasBadOpcode(const transfer_request_t& request) {
  return request.opcode != OPCODE_READ && request.opcode != OPCODE_WRITE;
}

Status inRequest(const Status& status, std::size_t index) {
  return status.withContext(fmt::format("request {}", index));
}

}  // namespace

Status Submission::start(const SegmentIdTable& segments,
                         std::span<const transfer_request_t> requests,
                         const Notification* notification, TransportType hint) {
  notifies_ = notification != nullptr;
  lengths_.resize(requests.size());
  const segment_id_t first_target = requests[0].target_id;
  segment_id_t differing_bits = 0;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (hasBadOpcode(requests[i])) {
      return inRequest(
          Status::InvalidArgument("its opcode is neither OPCODE_READ nor OPCODE_WRITE"), i);
    }
    differing_bits |= requests[i].target_id ^ first_target;
    bytes += lengths_[i] = requests[i].length;
  }
  Request prototype{.transport_hint = hint};
  if (differing_bits == 0) {
    prototype.timeout = adapter_.timeoutFor(bytes);
    const Status found = segments.find(first_target, prototype.target_id);
    return found.ok() ? startOn(prototype, requests, notification) : inRequest(found, 0);
  }

  struct TargetRequests {
    SegmentID segment = 0;
    std::uint64_t bytes = 0;
    std::vector<transfer_request_t> requests{};
  };
  std::vector<TargetRequests> groups;
  std::map<segment_id_t, std::size_t> group_index;
  locations_.reserve(requests.size());
  for (const transfer_request_t& request : requests) {
    const auto [entry, is_new] = group_index.try_emplace(request.target_id, groups.size());
    if (is_new) {
      const Status found = segments.find(request.target_id, groups.emplace_back().segment);
      if (!found.ok()) return inRequest(found, locations_.size());
    }
    TargetRequests& group = groups[entry->second];
    locations_.push_back({entry->second, group.requests.size()});
    group.bytes += request.length;
    group.requests.push_back(request);
  }
  for (const TargetRequests& group : groups) {
    prototype.target_id = group.segment;
    prototype.timeout = adapter_.timeoutFor(group.bytes);
    if (Status status = startOn(prototype, group.requests, notification); !status.ok()) {
      cancel();
      waitAndFree();
      return status;
    }
  }
  return {};
}

Status Submission::startOn(const Request& prototype, std::span<const transfer_request_t> given,
                           const Notification* notification) {
  std::vector<Request> requests(given.size(), prototype);
  Request* request = requests.data();
  for (const transfer_request_t& from : given) {
    request->opcode = static_cast<Request::OpCode>(from.opcode);
    request->source = from.source;
    request->target_offset = from.target_offset;
    request++->length = from.length;
  }
  TargetBatch target;
  if (const Status status = adapter_.submit(requests, notification, target.batch); !status.ok()) {
    return status.withContext(fmt::format("the requests for segment {}", given[0].target_id));
  }
  targets_.push_back(target);
  return {};
}

Status Submission::poll(std::size_t task, transfer_status_t& status) {
  const TaskLocation location = locate(task);
  TargetBatch& target = targets_[location.target];
  TransferEngine& engine = adapter_.engine();
  const bool repeats = std::exchange(target.last_polled, location.task) == location.task;
  if (!target.outcome && (notifies_ || repeats || location.task % kTasksPerBatchRead == 0)) {
    target.outcome = engine.waitTransferCompletion(target.batch, Duration::zero());
    if (target.outcome && target.outcome->ok()) ++completed_targets_;
  }

  TransferStatus read;
  if (target.outcome && target.outcome->ok()) {
    read.s = COMPLETED;
  } else if (notifies_) {
    // A task that has a notification ends with its batch.
    read.s = target.outcome ? FAILED : PENDING;
  } else if (Status error = engine.getTransferStatus(target.batch, location.task, read);
             !error.ok()) {
    return error;
  }
  if (read.s == COMPLETED) {
    status = {STATUS_COMPLETED, lengths_[task]};
  } else {
    // NIXL would mistake TIMEOUT, CANCELED and INVALID for success.
    status = {isTerminal(read.s) ? STATUS_FAILED : STATUS_PENDING, 0};
  }
  return {};
}

Status Submission::takeFailure(std::size_t task) {
  const TaskLocation location = locate(task);
  TargetBatch& target = targets_[location.target];
  if (std::exchange(target.failure_reported, true)) return {};
  if (notifies_) return target.outcome.value_or(Status());
  TaskReport report;
  adapter_.engine().getTaskReport(target.batch, location.task, report);
  return Status::Unavailable(toString(report));
}

void Submission::cancel() {
  for (const TargetBatch& target : targets_) {
    if (!target.outcome) adapter_.engine().cancelTransfer(target.batch);
  }
}

void Submission::waitAndFree() {
  for (const TargetBatch& target : targets_) {
    target.outcome ? adapter_.engine().freeBatch(target.batch) : adapter_.waitAndFree(target.batch);
  }
}

}  // namespace moonquake::bindings
