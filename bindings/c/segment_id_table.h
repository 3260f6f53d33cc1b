#pragma once

#include <moonquake/engine.h>
#include <transfer_engine_c.h>

#include <map>
#include <string>

#include "bindings/common/engine_adapter.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// The names that a C caller has opened, each with its named segment. Thread-safe.
class SegmentIds {
 public:
  explicit SegmentIds(Node& node);

  /// Blocks.
  Status open(const std::string& name, segment_id_t& id);
  Status close(segment_id_t id);
  /// Blocks. The name keeps its connections until it is removed, or opened and then closed.
  Status warmUp(const std::string& name);
  /// Closes the name, however often it was opened.
  void remove(const std::string& name);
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
  void erase(segment_id_t id) REQUIRES(mutex_);

  Node& node_;
  TransferEngine& engine_;
  mutable Mutex mutex_;
  std::map<segment_id_t, Entry> entries_ GUARDED_BY(mutex_);
  std::map<std::string, segment_id_t> ids_ GUARDED_BY(mutex_);
  segment_id_t issued_ GUARDED_BY(mutex_) = LOCAL_SEGMENT;
};

}  // namespace moonquake::bindings
