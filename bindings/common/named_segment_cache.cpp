#include "bindings/common/named_segment_cache.h"

namespace moonquake::bindings {

Status NamedSegmentCache::findOrOpen(const std::string& name, SegmentID& segment) {
  const MutexLock lock(mutex_);
  if (const auto cached = by_name_.find(name); cached != by_name_.end()) {
    lru_.splice(lru_.end(), lru_, cached->second);
    segment = cached->second->segment;
    return {};
  }
  if (Status status = engine_.openNamedSegment(segment, name); !status.ok()) return status;
  if (lru_.size() == kCapacity) {
    engine_.closeSegment(lru_.front().segment);
    by_name_.erase(lru_.front().name);
    lru_.pop_front();
  }
  const auto entry = lru_.insert(lru_.end(), {name, segment});
  by_name_.emplace(entry->name, entry);
  return {};
}

}  // namespace moonquake::bindings
