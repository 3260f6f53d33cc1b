#pragma once

#include <moonquake/engine.h>
#include <transfer_engine_c.h>

#include <map>
#include <string>

#include "bindings/common/engine_adapter.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// Maps the ids that a C caller has opened to their peer names and named segments. It is
/// thread-safe.
class SegmentIdTable {
 public:
  explicit SegmentIdTable(EngineAdapter& adapter);

  /// Blocks until the peer has replied.
  Status open(const std::string& name, segment_id_t& id);
  Status close(segment_id_t id);
  /// Blocks until the peer is connected. The name keeps its connections until it is removed, or
  /// opened and then closed.
  Status warmUp(const std::string& name);
  /// Closes the name, however many times it was opened.
  void remove(const std::string& name);
  Status find(std::int64_t id, SegmentID& segment) const;
  /// Blocks until every peer has replied or its request has failed.
  Status refreshAll();

 private:
  struct OpenedSegment {
    std::string name;
    SegmentID segment = 0;
    std::uint64_t open_count = 0;
  };

  /// Increments the name's open count without contacting the peer.
  Status addReference(const std::string& name, segment_id_t& id, SegmentID& segment);
  void erase(segment_id_t id) REQUIRES(mutex_);

  EngineAdapter& adapter_;
  TransferEngine& engine_;
  mutable Mutex mutex_;
  std::map<segment_id_t, OpenedSegment> entries_ GUARDED_BY(mutex_);
  std::map<std::string, segment_id_t> ids_ GUARDED_BY(mutex_);
  segment_id_t last_id_ GUARDED_BY(mutex_) = LOCAL_SEGMENT;
};

}  // namespace moonquake::bindings
