#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/control/messages.h"
#include "engine/core/memory_registry.h"
#include "engine/util/access_permit.h"

namespace moonquake {

/// Hashes ranges of registered memory on a worker, in order, so that no transfer waits for a
/// checksum. Belongs to the network executor.
class RangeHasher {
 public:
  struct Job {
    ChecksumRequest range;
    Permission min_perm = kLocalReadWrite;
    std::shared_ptr<AccessPermit> permit;  ///< It may be null. A revoked range is not found.
    /// Gets an error if GPU memory could not be read.
    std::function<void(const Status&, const ChecksumRequest::Reply&)> done;
    Status status{};
    ChecksumRequest::Reply reply{};
  };

  RangeHasher(const EngineRuntime& runtime, const MemoryRegistry& registry)
      : runtime_(runtime), registry_(registry) {}

  void add(Job job);

 private:
  void startWorker();
  /// This runs on the worker.
  void hash(Job& job);

  const EngineRuntime& runtime_;
  const MemoryRegistry& registry_;
  std::deque<Job> queue_;
  /// The worker uses these two while there are jobs in `running_`.
  std::vector<Job> running_;
  std::vector<std::byte> gpu_read_buffer_;
};

}  // namespace moonquake
