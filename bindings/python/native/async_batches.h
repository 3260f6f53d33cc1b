#pragma once

#include <moonquake/engine.h>

#include <optional>
#include <set>
#include <vector>

#include "bindings/common/engine_adapter.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// The batches whose ids a Python caller holds. Ids are checked against this set, because a wrong
/// id could otherwise free the batch of a blocking call, which would then return while its buffers
/// are in use. It is thread-safe.
class AsyncBatches {
 public:
  void add(BatchID batch);
  /// Returns nothing while the batch is in progress. Otherwise it frees the batch and returns its
  /// outcome.
  std::optional<Status> poll(EngineAdapter& adapter, BatchID batch);
  /// Waits for all of the batches and frees them, even after an error. An interruption cancels
  /// them.
  Status waitAndFree(EngineAdapter& adapter, const std::vector<BatchID>& batches,
                     const InterruptCheck& interrupted);

 private:
  Status checkKnown(BatchID batch);

  Mutex mutex_;
  std::set<BatchID> batches_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
