// A batch that any of a node's extra callers may submit to, poll, wait for, cancel and free.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "engine/util/random.h"
#include "harness/live/node/callers/caller_buffers.h"
#include "harness/live/node/callers/caller_context.h"
#include "harness/live/node/callers/caller_handles.h"

namespace moonquake::live {

/// Returns a read of the target, with a short timeout, and as yet no local buffer.
Request drawRead(Random& random, const CallerTarget& target);

/// It is thread-safe. The engine may refuse any of its calls, since other threads take away the
/// buffers, the handles and the batch itself.
class SharedBatch {
 public:
  SharedBatch(CallerContext& context, const CallerBuffers& buffers, const CallerHandles& handles)
      : context_(context), buffers_(buffers), handles_(handles) {}

  void submit(Random& random);
  void poll(Random& random);
  void cancel(Random& random);
  /// Frees the batch, as other threads may at the same time, and allocates the next.
  void replace(Random& random);

 private:
  static constexpr std::size_t kCapacity = 4;

  void pollTasks(BatchID batch);
  void free(BatchID batch);

  CallerContext& context_;
  const CallerBuffers& buffers_;
  const CallerHandles& handles_;
  std::atomic<BatchID> batch_{0};

  std::mutex mutex_;
  std::set<BatchID> freed_;
  std::map<std::pair<BatchID, std::size_t>, TransferStatusEnum> terminal_statuses_;
};

}  // namespace moonquake::live
