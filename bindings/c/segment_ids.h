#pragma once

#include <moonquake/engine.h>
#include <transfer_engine_c.h>

#include <map>
#include <string>

#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// The names that a C caller has opened, each with its named segment. Thread-safe.
class SegmentIds {
 public:
  explicit SegmentIds(TransferEngine& engine);

  /// Blocks.
  Status open(const std::string& name, segment_id_t& id);
  Status close(segment_id_t id);
  Status find(std::int64_t id, SegmentID& segment) const;
  /// Blocks until every peer has answered or failed to.
  Status refreshAll();

 private:
  struct Entry {
    std::string name;
    SegmentID segment = 0;
    std::uint64_t opens = 0;
  };

  /// Counts one more opening of the name, and asks nobody.
  Status add(const std::string& name, segment_id_t& id, SegmentID& segment);

  TransferEngine& engine_;
  mutable Mutex mutex_;
  std::map<segment_id_t, Entry> entries_ GUARDED_BY(mutex_);
  std::map<std::string, segment_id_t> ids_ GUARDED_BY(mutex_);
  segment_id_t issued_ GUARDED_BY(mutex_) = LOCAL_SEGMENT;
};

}  // namespace moonquake::bindings
