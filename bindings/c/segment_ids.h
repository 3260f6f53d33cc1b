#pragma once

#include <transfer_engine_c.h>

#include <map>
#include <memory>
#include <string>

#include "bindings/common/target.h"

namespace moonquake::bindings {

/// The names that a C caller has opened. Each of their targets has a view. Thread-safe.
class SegmentIds {
 public:
  explicit SegmentIds(TransferEngine& engine);

  /// Blocks.
  Status open(const std::string& name, segment_id_t& id);
  Status close(segment_id_t id);
  Status find(std::int64_t id, std::shared_ptr<Target>& target) const;
  /// Blocks until every peer has answered or failed to.
  Status lookUpAll();

 private:
  struct Entry {
    std::shared_ptr<Target> target;
    std::uint64_t opens = 0;
  };

  std::shared_ptr<Target> targetNamed(const std::string& name) const;

  TransferEngine& engine_;
  mutable Mutex mutex_;
  std::map<segment_id_t, Entry> entries_ GUARDED_BY(mutex_);
  std::map<std::string, segment_id_t> ids_ GUARDED_BY(mutex_);
  segment_id_t issued_ GUARDED_BY(mutex_) = LOCAL_SEGMENT;
};

}  // namespace moonquake::bindings
