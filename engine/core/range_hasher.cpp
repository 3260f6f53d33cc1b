#include "engine/core/range_hasher.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <span>
#include <utility>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"
#include "engine/util/worker_pool.h"

namespace moonquake {

void RangeHasher::add(Job job) {
  queue_.push_back(std::move(job));
  startWorker();
}

// Short ranges share one trip to the worker.
void RangeHasher::startWorker() {
  if (!running_.empty() || queue_.empty()) return;
  constexpr std::uint64_t kMinCost = 4096;
  for (std::uint64_t cost = 0; !queue_.empty() && cost < ChecksumRequest::kMaxLength;) {
    cost += std::max(queue_.front().range.length, kMinCost);
    running_.push_back(std::move(queue_.front()));
    queue_.pop_front();
  }
  runtime_.workers.run(
      [this] {
        for (Job& job : running_) {
          if (job.permit) {
            job.permit->ifPermitted([&] { hash(job); });
          } else {
            hash(job);
          }
        }
      },
      [this] {
        const std::vector<Job> finished = std::exchange(running_, {});
        startWorker();
        for (const Job& job : finished) job.done(job.status, job.reply);
      });
}

void RangeHasher::hash(Job& job) {
  const std::uint64_t address = job.range.address;
  const std::uint64_t length = job.range.length;
  const auto read = [&](const std::string& location) {
    const void* bytes = reinterpret_cast<const void*>(address);
    if (const int gpu = gpuOf(location); gpu >= 0) {
      gpu_read_buffer_.resize(std::max<std::size_t>(gpu_read_buffer_.size(), length));
      job.status = runtime_.gpus.at(gpu).read(address, std::span(gpu_read_buffer_).first(length));
      bytes = gpu_read_buffer_.data();
    }
    job.reply.hash = XXH3_64bits(bytes, length);
  };
  job.reply.found =
      registry_.withRegistration(job.range.region, {address, length}, job.min_perm, read);
}

}  // namespace moonquake
