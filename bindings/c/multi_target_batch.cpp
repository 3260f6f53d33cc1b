#include "bindings/c/multi_target_batch.h"

#include <fmt/core.h>

#include <map>
#include <utility>

namespace moonquake::bindings {
namespace {

struct Share {
  segment_id_t id = 0;
  SegmentID segment = 0;
  std::vector<Request> requests{};
};

Request requestOf(const transfer_request_t& given, TransportType hint) {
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

Status TaskBatch::submit(const transfer_request_t* requests, std::size_t count,
                         const std::optional<Notification>& notification, TransportType hint) {
  if (notification && count == 0) {
    return Status::InvalidArgument("a notification needs a request to follow");
  }
  const Lock lock(mutex_);
  if (freed_) return unknownBatch(id_);
  if (count > capacity_ - places_.size()) {
    return Status::TooManyRequests(
        fmt::format("batch {} is full: its capacity is {}, it has {} tasks, and {} more were given",
                    id_, capacity_, places_.size(), count));
  }

  const std::size_t first_part = parts_.size();
  std::vector<Share> shares;
  std::map<segment_id_t, std::size_t> share_of;
  std::vector<Place> places;
  places.reserve(count);
  for (const transfer_request_t& request : std::span(requests, count)) {
    Status status;
    const auto [entry, fresh] = share_of.try_emplace(request.target_id, shares.size());
    if (fresh) {
      shares.push_back({request.target_id});
      if (shares.size() == 1) shares.back().requests.reserve(count);
      status = segments_.find(request.target_id, shares.back().segment);
    }
    if (request.opcode != OPCODE_READ && request.opcode != OPCODE_WRITE) {
      status = Status::InvalidArgument("its opcode is neither OPCODE_READ nor OPCODE_WRITE");
    }
    if (!status.ok()) return status.withContext(fmt::format("request {}", places.size()));
    Share& share = shares[entry->second];
    places.push_back({first_part + entry->second, share.requests.size()});
    share.requests.push_back(requestOf(request, hint));
  }

  for (Share& share : shares) {
    Part part{.notifies = notification.has_value()};
    const Status status = node_.submit(share.segment, share.requests,
                                       notification ? &*notification : nullptr, part.batch);
    if (!status.ok()) {
      dropPartsFrom(first_part);
      return status.withContext(fmt::format("the requests for segment {}", share.id));
    }
    parts_.push_back(std::move(part));
  }
  places_.insert(places_.end(), places.begin(), places.end());
  return {};
}

Status TaskBatch::poll(std::size_t task, transfer_status_t& status, Status& news) {
  const Lock lock(mutex_);
  if (freed_) return unknownBatch(id_);
  if (task >= places_.size()) {
    return Status::InvalidArgument(
        fmt::format("batch {} has no task {}: it has {} tasks", id_, task, places_.size()));
  }
  Part& part = parts_[places_[task].part];
  TransferStatus found;
  if (Status asked = node_.engine().getTransferStatus(part.batch, places_[task].task, found);
      !asked.ok()) {
    return asked;
  }
  const std::optional<Status> outcome =
      isTerminal(found.s) ? outcomeOf(part, places_[task].task, found.s) : std::nullopt;
  if (!outcome) {
    status = {STATUS_PENDING, 0};
  } else if (outcome->ok()) {
    status = {STATUS_COMPLETED, found.transferred_bytes};
  } else {
    // NIXL would take TIMEOUT, CANCELED and INVALID for success.
    status = {STATUS_FAILED, 0};
    if (!std::exchange(part.explained, true)) {
      news = outcome->withContext(fmt::format("batch {} has a failed task", id_));
    }
  }
  return {};
}

std::optional<Status> TaskBatch::outcomeOf(Part& part, std::size_t task,
                                           TransferStatusEnum found) const {
  TransferEngine& engine = node_.engine();
  if (part.notifies) {
    TransferStatus all;
    if (!part.outcome && engine.getTransferStatus(part.batch, all).ok() && isTerminal(all.s)) {
      part.outcome = engine.waitTransferCompletion(part.batch);
    }
    return part.outcome;
  }
  if (found == COMPLETED) return Status();
  TaskReport report;
  engine.getTaskReport(part.batch, task, report);
  return Status::Unavailable(toString(report));
}

void TaskBatch::free() {
  const Lock lock(mutex_);
  freed_ = true;
  dropPartsFrom(0);
}

void TaskBatch::dropPartsFrom(std::size_t first) {
  for (std::size_t i = first; i < parts_.size(); ++i)
    node_.engine().cancelTransfer(parts_[i].batch);
  for (std::size_t i = first; i < parts_.size(); ++i) node_.finish(parts_[i].batch);
  parts_.resize(first);
}

}  // namespace moonquake::bindings
