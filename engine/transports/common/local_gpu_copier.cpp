#include "engine/transports/common/local_gpu_copier.h"

#include <algorithm>

namespace moonquake {
namespace {

constexpr std::uint64_t kBytesPerLocalBatch = 64 << 20;
// Drivers have been reported to crash on tens of thousands.
constexpr std::size_t kCopiesPerLocalBatch = 8192;

}  // namespace

void DeviceCopier::add(const std::shared_ptr<Job>& job, int gpu) {
  by_gpu_[gpu].queue.add(job);
  turn_.schedule();
}

void DeviceCopier::copySome() {
  for (auto& entry : by_gpu_) {
    Work& work = entry.second;
    if (!work.in_flight.empty()) continue;
    std::vector<CudaCopy> copies;
    for (std::uint64_t budget = kBytesPerLocalBatch;
         budget > 0 && copies.size() < kCopiesPerLocalBatch && work.queue.front() != nullptr;) {
      const Slice& slice = work.in_flight.emplace_back(work.queue.take(budget));
      slice.job->sliceSent();
      budget -= slice.length;
      const auto near = reinterpret_cast<std::uint64_t>(slice.local());
      if (near == slice.remote()) continue;
      copies.push_back(slice.writes() ? CudaCopy{slice.remote(), near, slice.length}
                                      : CudaCopy{near, slice.remote(), slice.length});
    }
    if (work.in_flight.empty()) continue;
    copier_.start(entry.first, std::move(copies),
                  [this, &work](const Status& status) { onCopied(work, status); });
  }
}

void DeviceCopier::onCopied(Work& work, const Status& status) {
  for (const Slice& slice : std::exchange(work.in_flight, {})) {
    if (status.ok()) {
      slice.job->sliceLanded(slice.length);
    } else {
      slice.job->doom({FailureReason::kTransport, status.message()});
      slice.job->sliceReturned();
    }
  }
  copySome();
}

void DeviceCopier::withdraw(std::uint64_t region) {
  stop(
      [region](const Job& job) {
        return job.route.local_region == region || job.route.remote_region == region;
      },
      unregisteredFailure());
}

void DeviceCopier::abandon(const Failure& cause) {
  stop([](const Job&) { return true; }, cause);
}

void DeviceCopier::stop(const std::function<bool(const Job&)>& test, const Failure& cause) {
  const bool under_way = std::ranges::any_of(by_gpu_, [&test](const auto& entry) {
    return std::ranges::any_of(entry.second.in_flight,
                               [&test](const Slice& slice) { return test(*slice.job); });
  });
  if (under_way) {
    copier_.quiet();
    turn_.schedule();
  }
  for (auto& [gpu, work] : by_gpu_) {
    for (; under_way && !work.in_flight.empty(); work.in_flight.pop_back()) {
      work.queue.giveBack(std::move(work.in_flight.back()));
    }
    work.queue.review([&](Job& job) {
      if (test(job)) job.doom(cause);
    });
  }
}

}  // namespace moonquake
