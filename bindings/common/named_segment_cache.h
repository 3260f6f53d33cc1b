#pragma once

#include <moonquake/engine.h>

#include <list>
#include <map>
#include <string>

#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// An LRU cache of named segments by peer name, for callers that never open or close one. It is
/// thread-safe.
class NamedSegmentCache {
 public:
  /// Beyond this many names, the least recently used segment is evicted and closed.
  static constexpr std::size_t kCapacity = 65536;

  explicit NamedSegmentCache(TransferEngine& engine) : engine_(engine) {}

  Status findOrOpen(const std::string& name, SegmentID& segment);

 private:
  struct CachedSegment {
    std::string name;
    SegmentID segment;
  };

  TransferEngine& engine_;
  Mutex mutex_;
  std::list<CachedSegment> lru_ GUARDED_BY(mutex_);  ///< The most recently used entry is last.
  std::map<std::string_view, std::list<CachedSegment>::iterator> by_name_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
