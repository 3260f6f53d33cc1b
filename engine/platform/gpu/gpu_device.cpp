#include "engine/platform/gpu/gpu_device.h"

#include <algorithm>
#include <array>

namespace moonquake {
namespace {

// A round takes no further order after this much, which bounds the wait in `quiet`.
constexpr std::uint64_t kBytesPerRound = 64 << 20;

}  // namespace

Status Gpu::open(Cuda& cuda, Env& env, int device, std::unique_ptr<Gpu>& gpu) {
  auto opened = std::make_unique<Gpu>();
  Status status = cuda.describe(device, opened->description_);
  if (status.ok()) status = cuda.makeStream(device, opened->stream_);
  if (status.ok()) status = cuda.makeStream(device, opened->read_stream_);
  if (!status.ok()) return status;
  opened->executor_ = env.makeExecutor("mq-gpu");
  opened->executor_->start();
  gpu = std::move(opened);
  return {};
}

Gpu::~Gpu() {
  if (executor_) executor_->stop();
}

void Gpu::start(Order order) {
  {
    const Lock lock(mutex_);
    waiting_.push_back(std::move(order));
  }
  executor_->post([this] { runRound(); });
}

void Gpu::quiet(const void* owner) {
  const Lock lock(mutex_);
  std::erase_if(waiting_, [owner](const Order& order) { return order.owner == owner; });
  while (std::ranges::count(running_, owner) > 0) round_ended_.wait(mutex_);
}

void Gpu::runRound() {
  std::vector<Order> round;
  {
    const Lock lock(mutex_);
    for (std::uint64_t bytes = 0; !waiting_.empty() && bytes < kBytesPerRound;) {
      const Order& order = round.emplace_back(std::move(waiting_.front()));
      waiting_.pop_front();
      running_.push_back(order.owner);
      for (const CudaCopy& copy : order.copies) bytes += copy.length;
    }
  }
  if (round.empty()) return;

  // A call each, so that one which CUDA refuses does not fail the others.
  std::vector<Status> started;
  started.reserve(round.size());
  for (Order& order : round) {
    const bool permitted = !order.permit || order.permit->begin();
    if (!permitted) order.permit.reset();
    started.push_back(permitted ? stream_->copy(order.copies)
                                : Status::Unavailable("not permitted"));
  }
  const Status ended = stream_->synchronize();
  for (std::size_t i = 0; i < round.size(); ++i) {
    if (round[i].permit) round[i].permit->end();
    round[i].done(started[i].ok() ? ended : started[i]);
  }
  round.clear();

  const Lock lock(mutex_);
  running_.clear();
  round_ended_.notify_all();
}

Status Gpu::read(std::uint64_t address, std::span<std::byte> into) {
  const std::array copy = {
      CudaCopy{reinterpret_cast<std::uint64_t>(into.data()), address, into.size()}};
  const Lock lock(read_mutex_);
  const Status started = read_stream_->copy(copy);
  const Status ended = read_stream_->synchronize();
  return started.ok() ? ended : started;
}

}  // namespace moonquake
