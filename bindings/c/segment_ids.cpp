#include "bindings/c/segment_ids.h"

#include <fmt/core.h>

#include <utility>

namespace moonquake::bindings {
namespace {

Status unknownSegment(std::int64_t id) {
  return Status::NotFound(fmt::format("segment {} is unknown: it was closed, or never opened", id));
}

}  // namespace

SegmentIds::SegmentIds(TransferEngine& engine) : engine_(engine) {
  entries_[LOCAL_SEGMENT].target = std::make_shared<Target>(engine, engine.getSegmentName());
}

std::shared_ptr<Target> SegmentIds::targetNamed(const std::string& name) const {
  const Lock lock(mutex_);
  const auto id = ids_.find(name);
  return id == ids_.end() ? std::make_shared<Target>(engine_, name)
                          : entries_.at(id->second).target;
}

Status SegmentIds::open(const std::string& name, segment_id_t& id) {
  const std::shared_ptr<Target> target = targetNamed(name);
  const Lookup::Answer answer = target->open()->await(nullptr);
  if (!answer.status.ok()) return answer.status;
  if (answer.view->handle() == LOCAL_SEGMENT_ID) {
    id = LOCAL_SEGMENT;
    return {};
  }
  const Lock lock(mutex_);
  if (!ids_.contains(name)) {
    // Ids come round again only after two thousand million.
    do {
      issued_ = issued_ % INT32_MAX + 1;
    } while (entries_.contains(issued_));
    entries_[issued_].target = target;
    ids_[name] = issued_;
  }
  id = ids_[name];
  ++entries_[id].opens;
  return {};
}

Status SegmentIds::close(segment_id_t id) {
  if (id == LOCAL_SEGMENT) return {};
  const Lock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return unknownSegment(id);
  if (--entry->second.opens > 0) return {};
  ids_.erase(entry->second.target->name());
  entries_.erase(entry);
  return {};
}

Status SegmentIds::find(std::int64_t id, std::shared_ptr<Target>& target) const {
  const Lock lock(mutex_);
  const auto entry = std::in_range<segment_id_t>(id) ? entries_.find(id) : entries_.end();
  if (entry == entries_.end()) return unknownSegment(id);
  target = entry->second.target;
  return {};
}

Status SegmentIds::lookUpAll() {
  std::vector<std::shared_ptr<Lookup>> lookups;
  {
    const Lock lock(mutex_);
    lookups.reserve(ids_.size());
    for (const auto& [name, id] : ids_) lookups.push_back(entries_[id].target->lookUp(now()));
  }
  Status first_error;
  for (const auto& lookup : lookups) {
    Status status = lookup->await(nullptr).status;
    if (first_error.ok()) first_error = std::move(status);
  }
  return first_error;
}

}  // namespace moonquake::bindings
