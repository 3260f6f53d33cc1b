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

SegmentIdTable::SegmentIdTable(EngineAdapter& adapter)
    : adapter_(adapter), engine_(adapter.engine()) {
  engine_.openNamedSegment(entries_[LOCAL_SEGMENT].segment, engine_.getSegmentName());
}

Status SegmentIdTable::addReference(const std::string& name, segment_id_t& id, SegmentID& segment) {
  const MutexLock lock(mutex_);
  if (!ids_.contains(name)) {
    if (Status status = engine_.openNamedSegment(segment, name); !status.ok()) return status;
    // An id is reused only after the counter wraps, at about two billion.
    do {
      last_id_ = last_id_ % INT32_MAX + 1;
    } while (entries_.contains(last_id_));
    entries_[last_id_] = {name, segment};
    ids_[name] = last_id_;
  }
  id = ids_[name];
  segment = entries_[id].segment;
  ++entries_[id].open_count;
  return {};
}

Status SegmentIdTable::open(const std::string& name, segment_id_t& id) {
  segment_id_t added = 0;
  SegmentID segment = 0;
  if (Status status = addReference(name, added, segment); !status.ok()) return status;
  SegmentInfo info;
  Status status = engine_.reopenSegment(segment);
  if (status.ok()) status = engine_.getSegmentInfo(segment, info);
  const bool is_self = status.ok() && info.name == engine_.getSegmentName();
  if (is_self || !status.ok()) close(added);
  if (status.ok()) id = is_self ? LOCAL_SEGMENT : added;
  return status;
}

Status SegmentIdTable::close(segment_id_t id) {
  if (id == LOCAL_SEGMENT) return {};
  const MutexLock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end() || entry->second.open_count == 0) return unknownSegment(id);
  if (--entry->second.open_count == 0) erase(id);
  return {};
}

Status SegmentIdTable::warmUp(const std::string& name) {
  segment_id_t id = 0;
  SegmentID segment = 0;
  if (Status status = addReference(name, id, segment); !status.ok()) return status;
  Status status = adapter_.warmUp(segment);
  const MutexLock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry != entries_.end() && --entry->second.open_count == 0 && !status.ok()) erase(id);
  return status;
}

void SegmentIdTable::remove(const std::string& name) {
  const MutexLock lock(mutex_);
  if (const auto known = ids_.find(name); known != ids_.end()) erase(known->second);
}

void SegmentIdTable::erase(segment_id_t id) {
  const auto entry = entries_.extract(id);
  engine_.closeSegment(entry.mapped().segment);
  ids_.erase(entry.mapped().name);
}

Status SegmentIdTable::find(std::int64_t id, SegmentID& segment) const {
  const MutexLock lock(mutex_);
  const auto entry = std::in_range<segment_id_t>(id) ? entries_.find(id) : entries_.end();
  if (entry == entries_.end()) return unknownSegment(id);
  segment = entry->second.segment;
  return {};
}

Status SegmentIdTable::refreshAll() {
  std::vector<std::future<Status>> results;
  {
    const MutexLock lock(mutex_);
    for (const auto& [name, id] : ids_) {
      const auto promise = std::make_shared<std::promise<Status>>();
      results.push_back(promise->get_future());
      engine_.refreshSegment(entries_[id].segment,
                             [promise](const Status& status) { promise->set_value(status); });
    }
  }
  Status first_error;
  for (std::future<Status>& result : results) {
    Status status = result.get();
    if (first_error.ok()) first_error = std::move(status);
  }
  return first_error;
}

}  // namespace moonquake::bindings
