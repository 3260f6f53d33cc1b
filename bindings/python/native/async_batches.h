#pragma once

#include <moonquake/engine.h>

#include <optional>
#include <set>
#include <vector>

#include "bindings/common/engine_adapter.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// The batches whose ids a Python caller holds. A wrong id must not reach the batch of a blocking
/// call, which would then return while its buffers are in use. Thread-safe.
class AsyncBatches {
 public:
  void add(BatchID batch);
  /// Nothing while it is under way. Otherwise its outcome, and it is freed.
  std::optional<Status> check(Node& node, BatchID batch);
  /// Waits for all of them and frees them, also after an error. An interruption cancels them.
  Status finish(Node& node, const std::vector<BatchID>& batches, const Interrupted& interrupted);

 private:
  Status checkKnown(BatchID batch);

  Mutex mutex_;
  std::set<BatchID> batches_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
