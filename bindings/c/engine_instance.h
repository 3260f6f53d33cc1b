#pragma once

#include <transfer_engine_c.h>

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bindings/c/multi_target_batch.h"
#include "bindings/c/segment_id_table.h"
#include "bindings/common/engine_adapter.h"
#include "engine/util/transport_types.h"

namespace moonquake::bindings {

/// The state behind one `transfer_engine_t` handle: an engine, its segment ids and its batches. It
/// is thread-safe.
class EngineInstance {
 public:
  /// Returns a new handle. A handle is a number that is never reused, so a wrong or destroyed one
  /// is simply not found.
  static transfer_engine_t add(std::shared_ptr<EngineInstance> instance);
  /// Returns null if the handle is unknown.
  static std::shared_ptr<EngineInstance> find(transfer_engine_t handle);
  static std::vector<std::shared_ptr<EngineInstance>> all();
  static void remove(transfer_engine_t handle);

  EngineInstance(std::unique_ptr<EngineAdapter> adapter, bool auto_discover);
  /// Closes the batches, which threads that have polled them may still hold.
  ~EngineInstance();

  EngineAdapter& adapter() { return *adapter_; }
  SegmentIdTable& segments() { return segments_; }

  void stopWithProcess() { stops_with_process_ = true; }
  bool stopsWithProcess() const { return stops_with_process_; }

  Status setInstalled(const std::string& protocol, bool installed);
  /// Returns the transport that requests try first, or UNSPEC.
  TransportType transportHint() const;

  Status allocateBatch(std::size_t capacity, batch_id_t& id);
  Status findBatch(batch_id_t id, std::shared_ptr<MultiTargetBatch>& batch) const;
  Status freeBatch(batch_id_t id);

 private:
  const std::unique_ptr<EngineAdapter> adapter_;
  const bool auto_discover_;
  std::atomic<TransportMask> installed_{0};
  std::atomic<bool> stops_with_process_{false};
  SegmentIdTable segments_;
  mutable Mutex mutex_;
  std::map<batch_id_t, std::shared_ptr<MultiTargetBatch>> batches_ GUARDED_BY(mutex_);
  batch_id_t last_batch_id_ GUARDED_BY(mutex_) = 0;
};

}  // namespace moonquake::bindings
