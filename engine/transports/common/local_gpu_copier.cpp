#include "engine/transports/common/local_gpu_copier.h"

#include <algorithm>

namespace moonquake {
namespace {

constexpr std::uint64_t kBytesPerLocalBatch = 64 << 20;
// Drivers have been reported to crash on batches of tens of thousands of copies.
constexpr std::size_t kCopiesPerLocalBatch = 8192;

}  // namespace

void LocalGpuCopier::add(const std::shared_ptr<Attempt>& attempt, int gpu) {
  by_gpu_[gpu].queue.add(attempt);
  next_copy_.schedule();
}

void LocalGpuCopier::startCopies() {
  for (auto& entry : by_gpu_) {
    PerGpuQueue& per_gpu = entry.second;
    if (!per_gpu.in_flight.empty()) continue;
    std::vector<CudaCopy> copies;
    for (std::uint64_t budget = kBytesPerLocalBatch;
         budget > 0 && copies.size() < kCopiesPerLocalBatch && per_gpu.queue.front() != nullptr;) {
      const Slice& slice = per_gpu.in_flight.emplace_back(per_gpu.queue.take(budget));
      slice.attempt->onSliceSent();
      budget -= slice.length;
      const auto local = reinterpret_cast<std::uint64_t>(slice.local());
      if (local == slice.remote()) continue;
      copies.push_back(slice.isWrite() ? CudaCopy{slice.remote(), local, slice.length}
                                       : CudaCopy{local, slice.remote(), slice.length});
    }
    if (per_gpu.in_flight.empty()) continue;
    copier_.submit(entry.first, std::move(copies),
                   [this, &per_gpu](const Status& status) { onCopied(per_gpu, status); });
  }
}

void LocalGpuCopier::onCopied(PerGpuQueue& per_gpu, const Status& status) {
  for (const Slice& slice : std::exchange(per_gpu.in_flight, {})) {
    if (status.ok()) {
      slice.complete();
    } else {
      slice.attempt->fail({FailureReason::kTransport, status.message()});
      slice.attempt->onSliceReturned();
    }
  }
  startCopies();
}

void LocalGpuCopier::withdraw(std::uint64_t region) {
  failIf(
      [region](const Attempt& attempt) {
        return attempt.route.local_region == region || attempt.route.remote_region == region;
      },
      unregisteredFailure());
}

void LocalGpuCopier::failAll(const TaskFailure& cause) {
  failIf([](const Attempt&) { return true; }, cause);
}

void LocalGpuCopier::failIf(const std::function<bool(const Attempt&)>& predicate,
                            const TaskFailure& cause) {
  const bool any_in_flight = std::ranges::any_of(by_gpu_, [&predicate](const auto& entry) {
    return std::ranges::any_of(entry.second.in_flight, [&predicate](const Slice& slice) {
      return predicate(*slice.attempt);
    });
  });
  if (any_in_flight) {
    copier_.cancelAndWait();
    next_copy_.schedule();
  }
  for (auto& [gpu, per_gpu] : by_gpu_) {
    for (; any_in_flight && !per_gpu.in_flight.empty(); per_gpu.in_flight.pop_back()) {
      per_gpu.queue.requeue(std::move(per_gpu.in_flight.back()));
    }
    per_gpu.queue.visitAndPrune([&](Attempt& attempt) {
      if (predicate(attempt)) attempt.fail(cause);
    });
  }
}

}  // namespace moonquake
