#include "engine/platform/gpu/gpu_device.h"

#include <algorithm>
#include <array>

namespace moonquake {
namespace {

// A round takes no further batch after this many bytes, which bounds the wait in `cancelAndWait`.
constexpr std::uint64_t kBytesPerRound = 64 << 20;

}  // namespace

Status GpuDevice::open(Cuda& cuda, Env& env, int device, std::unique_ptr<GpuDevice>& gpu) {
  auto opened = std::make_unique<GpuDevice>();
  Status status = cuda.describe(device, opened->description_);
  if (status.ok()) status = cuda.makeStream(device, opened->stream_);
  if (status.ok()) status = cuda.makeStream(device, opened->read_stream_);
  if (!status.ok()) return status;
  opened->executor_ = env.makeExecutor("mq-gpu");
  opened->executor_->start();
  gpu = std::move(opened);
  return {};
}

GpuDevice::~GpuDevice() {
  if (executor_) executor_->stop();
}

void GpuDevice::submit(CopyBatch batch) {
  {
    const MutexLock lock(mutex_);
    queued_.push_back(std::move(batch));
  }
  executor_->post([this] { runRound(); });
}

void GpuDevice::cancelAndWait(const void* owner) {
  const MutexLock lock(mutex_);
  std::erase_if(queued_, [owner](const CopyBatch& batch) { return batch.owner == owner; });
  while (std::ranges::count(running_owners_, owner) > 0) round_ended_.wait(mutex_);
}

void GpuDevice::runRound() {
  std::vector<CopyBatch> round;
  {
    const MutexLock lock(mutex_);
    for (std::uint64_t bytes = 0; !queued_.empty() && bytes < kBytesPerRound;) {
      const CopyBatch& batch = round.emplace_back(std::move(queued_.front()));
      queued_.pop_front();
      running_owners_.push_back(batch.owner);
      for (const CudaCopy& copy : batch.copies) bytes += copy.length;
    }
  }
  if (round.empty()) return;

  // Each batch gets its own call, so that one which CUDA rejects does not fail the others.
  std::vector<Status> submitted;
  submitted.reserve(round.size());
  for (CopyBatch& batch : round) {
    const bool permitted = !batch.permit || batch.permit->begin();
    if (!permitted) batch.permit.reset();
    submitted.push_back(permitted ? stream_->copy(batch.copies)
                                  : Status::Unavailable("not permitted"));
  }
  const Status synchronized = stream_->synchronize();
  for (std::size_t i = 0; i < round.size(); ++i) {
    if (round[i].permit) round[i].permit->end();
    round[i].done(submitted[i].ok() ? synchronized : submitted[i]);
  }
  round.clear();

  const MutexLock lock(mutex_);
  running_owners_.clear();
  round_ended_.notify_all();
}

Status GpuDevice::read(std::uint64_t address, std::span<std::byte> into) {
  const std::array copy = {
      CudaCopy{reinterpret_cast<std::uint64_t>(into.data()), address, into.size()}};
  const MutexLock lock(read_mutex_);
  const Status submitted = read_stream_->copy(copy);
  const Status synchronized = read_stream_->synchronize();
  return submitted.ok() ? synchronized : submitted;
}

}  // namespace moonquake
