#pragma once

#include <cstring>
#include <memory>

#include "engine/transports/common/slice_queue.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// Serves the local segment, which needs no network. It copies a little on each turn of the network
/// executor, to which it belongs, so that a large copy delays no deadline.
class LocalCopier {
 public:
  explicit LocalCopier(Executor& executor) : turn_(executor, [this] { copySome(); }) {}

  void add(const std::shared_ptr<Job>& job) {
    queue_.add(job);
    turn_.schedule();
  }

  void withdraw(std::uint64_t region) {
    queue_.review([region](Job& job) {
      if (job.route.local_region == region || job.route.remote_region == region) {
        job.doom(unregisteredFailure());
      }
    });
  }

  void abandon(const Failure& cause) {
    queue_.review([&cause](Job& job) { job.doom(cause); });
  }

 private:
  static constexpr std::uint64_t kBytesPerTurn = 1 << 20;

  void copySome() {
    std::uint64_t budget = kBytesPerTurn;
    while (queue_.front() != nullptr) {
      if (budget == 0) return turn_.schedule();
      const Slice slice = queue_.take(budget);
      void* const near = slice.local();
      void* const far = reinterpret_cast<void*>(slice.remote());
      slice.job->sliceSent();
      std::memmove(slice.writes() ? far : near, slice.writes() ? near : far, slice.length);
      slice.job->sliceLanded(slice.length);
      budget -= slice.length;
    }
  }

  SliceQueue queue_;
  Deferred turn_;
};

}  // namespace moonquake
