#pragma once

#include <moonquake/engine.h>

#include <list>
#include <map>
#include <string>

#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// A named segment for each name, for callers who never open or close one. Thread-safe.
class PeerNames {
 public:
  /// Past this, the name that was used least recently is closed.
  static constexpr std::size_t kCapacity = 65536;

  explicit PeerNames(TransferEngine& engine) : engine_(engine) {}

  Status find(const std::string& name, SegmentID& segment);

 private:
  struct Entry {
    std::string name;
    SegmentID segment;
  };

  TransferEngine& engine_;
  Mutex mutex_;
  std::list<Entry> by_use_ GUARDED_BY(mutex_);  ///< The latest is last.
  std::map<std::string_view, std::list<Entry>::iterator> by_name_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
