#include "bindings/common/named_segment_cache.h"

namespace moonquake::bindings {

Status PeerNames::find(const std::string& name, SegmentID& segment) {
  const Lock lock(mutex_);
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    by_use_.splice(by_use_.end(), by_use_, known->second);
    segment = known->second->segment;
    return {};
  }
  if (Status status = engine_.openNamedSegment(segment, name); !status.ok()) return status;
  if (by_use_.size() == kCapacity) {
    engine_.closeSegment(by_use_.front().segment);
    by_name_.erase(by_use_.front().name);
    by_use_.pop_front();
  }
  const auto entry = by_use_.insert(by_use_.end(), {name, segment});
  by_name_.emplace(entry->name, entry);
  return {};
}

}  // namespace moonquake::bindings
