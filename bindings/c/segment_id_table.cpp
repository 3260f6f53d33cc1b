#include "bindings/c/segment_id_table.h"

#include <fmt/core.h>

#include <future>
#include <memory>
#include <utility>
#include <vector>

namespace moonquake::bindings {
namespace {

Status unknownSegment(std::int64_t id) {
  return Status::NotFound(fmt::format("segment {} is unknown: it was closed, or never opened", id));
}

}  // namespace

SegmentIds::SegmentIds(Node& node) : node_(node), engine_(node.engine()) {
  engine_.openNamedSegment(entries_[LOCAL_SEGMENT].segment, engine_.getSegmentName());
}

Status SegmentIds::add(const std::string& name, segment_id_t& id, SegmentID& segment) {
  const Lock lock(mutex_);
  if (!ids_.contains(name)) {
    if (Status status = engine_.openNamedSegment(segment, name); !status.ok()) return status;
    // Ids come round again only after two thousand million.
    do {
      issued_ = issued_ % INT32_MAX + 1;
    } while (entries_.contains(issued_));
    entries_[issued_] = {name, segment};
    ids_[name] = issued_;
  }
  id = ids_[name];
  segment = entries_[id].segment;
  ++entries_[id].opens;
  return {};
}

Status SegmentIds::open(const std::string& name, segment_id_t& id) {
  segment_id_t added = 0;
  SegmentID segment = 0;
  if (Status status = add(name, added, segment); !status.ok()) return status;
  SegmentInfo info;
  Status status = engine_.reopenSegment(segment);
  if (status.ok()) status = engine_.getSegmentInfo(segment, info);
  const bool own = status.ok() && info.name == engine_.getSegmentName();
  if (own || !status.ok()) close(added);
  if (status.ok()) id = own ? LOCAL_SEGMENT : added;
  return status;
}

Status SegmentIds::close(segment_id_t id) {
  if (id == LOCAL_SEGMENT) return {};
  const Lock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end() || entry->second.opens == 0) return unknownSegment(id);
  if (--entry->second.opens == 0) erase(id);
  return {};
}

Status SegmentIds::warmUp(const std::string& name) {
  segment_id_t id = 0;
  SegmentID segment = 0;
  if (Status status = add(name, id, segment); !status.ok()) return status;
  Status status = node_.warmUp(segment);
  const Lock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry != entries_.end() && --entry->second.opens == 0 && !status.ok()) erase(id);
  return status;
}

void SegmentIds::remove(const std::string& name) {
  const Lock lock(mutex_);
  if (const auto known = ids_.find(name); known != ids_.end()) erase(known->second);
}

void SegmentIds::erase(segment_id_t id) {
  const auto entry = entries_.extract(id);
  engine_.closeSegment(entry.mapped().segment);
  ids_.erase(entry.mapped().name);
}

Status SegmentIds::find(std::int64_t id, SegmentID& segment) const {
  const Lock lock(mutex_);
  const auto entry = std::in_range<segment_id_t>(id) ? entries_.find(id) : entries_.end();
  if (entry == entries_.end()) return unknownSegment(id);
  segment = entry->second.segment;
  return {};
}

Status SegmentIds::refreshAll() {
  std::vector<std::future<Status>> answers;
  {
    const Lock lock(mutex_);
    for (const auto& [name, id] : ids_) {
      const auto promise = std::make_shared<std::promise<Status>>();
      answers.push_back(promise->get_future());
      engine_.refreshSegment(entries_[id].segment,
                             [promise](const Status& status) { promise->set_value(status); });
    }
  }
  Status first_error;
  for (std::future<Status>& answer : answers) {
    Status status = answer.get();
    if (first_error.ok()) first_error = std::move(status);
  }
  return first_error;
}

}  // namespace moonquake::bindings
