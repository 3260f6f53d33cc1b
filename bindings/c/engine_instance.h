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

/// What a `transfer_engine_t` stands for. Thread-safe.
class Instance {
 public:
  /// A handle is a number that is never reused, so a wrong or destroyed one is only unknown.
  static transfer_engine_t add(std::shared_ptr<Instance> instance);
  /// Null if there is none.
  static std::shared_ptr<Instance> find(transfer_engine_t handle);
  static std::vector<std::shared_ptr<Instance>> all();
  static void remove(transfer_engine_t handle);

  Instance(std::unique_ptr<Node> node, bool auto_discover);

  Node& node() { return *node_; }
  SegmentIds& segments() { return segments_; }

  void stopWithProcess() { stops_with_process_ = true; }
  bool stopsWithProcess() const { return stops_with_process_; }

  Status setInstalled(const std::string& protocol, bool installed);
  /// The transport that requests try first, or UNSPEC.
  TransportType hint() const;

  Status allocateBatch(std::size_t capacity, batch_id_t& id);
  Status findBatch(batch_id_t id, std::shared_ptr<TaskBatch>& batch) const;
  Status freeBatch(batch_id_t id);

 private:
  const std::unique_ptr<Node> node_;
  const bool auto_discover_;
  std::atomic<TransportMask> installed_{0};
  std::atomic<bool> stops_with_process_{false};
  SegmentIds segments_;
  mutable Mutex mutex_;
  std::map<batch_id_t, std::shared_ptr<TaskBatch>> batches_ GUARDED_BY(mutex_);
  batch_id_t batches_issued_ GUARDED_BY(mutex_) = 0;
};

}  // namespace moonquake::bindings
