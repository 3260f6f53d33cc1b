#pragma once

#include <cstring>
#include <memory>

#include "engine/transports/common/slice_queue.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// Runs transfers within the local segment's host memory, which need no network. It belongs to the
/// network executor and copies a bounded amount on each turn, so that a large copy delays no
/// deadline.
class LocalHostCopier {
 public:
  explicit LocalHostCopier(Executor& executor) : next_copy_(executor, [this] { copySome(); }) {}

  void add(const std::shared_ptr<Attempt>& attempt) {
    queue_.add(attempt);
    next_copy_.schedule();
  }

  void withdraw(std::uint64_t region) {
    queue_.visitAndPrune([region](Attempt& attempt) {
      if (attempt.route.local_region == region || attempt.route.remote_region == region) {
        attempt.fail(unregisteredFailure());
      }
    });
  }

  void failAll(const TaskFailure& cause) {
    queue_.visitAndPrune([&cause](Attempt& attempt) { attempt.fail(cause); });
  }

 private:
  static constexpr std::uint64_t kBytesPerTurn = 1 << 20;

  void copySome() {
    std::uint64_t budget = kBytesPerTurn;
    while (queue_.front() != nullptr) {
      if (budget == 0) return next_copy_.schedule();
      const Slice slice = queue_.take(budget);
      void* const local = slice.local();
      void* const remote = reinterpret_cast<void*>(slice.remote());
      slice.attempt->onSliceSent();
      std::memmove(slice.isWrite() ? remote : local, slice.isWrite() ? local : remote,
                   slice.length);
      slice.complete();
      budget -= slice.length;
    }
  }

  SliceQueue queue_;
  DeferredWork next_copy_;
};

}  // namespace moonquake
