#include "harness/sim/sim_gpu.h"

#include <cstring>
#include <utility>
#include <vector>

namespace moonquake::sim {
namespace {

/// Copies as late as CUDA may, and last first, as it promises no order.
class LateStream final : public CudaStream {
 public:
  explicit LateStream(std::shared_ptr<char> token) : token_(std::move(token)) {}
  ~LateStream() override { finish(); }

  Status copy(std::span<const CudaCopy> copies) override {
    started_.insert(started_.end(), copies.rbegin(), copies.rend());
    return {};
  }

  Status synchronize() override {
    finish();
    return {};
  }

 private:
  void finish() {
    for (const auto& [to, from, length] : std::exchange(started_, {})) {
      std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), length);
    }
  }

  const std::shared_ptr<char> token_;
  std::vector<CudaCopy> started_;
};

}  // namespace

Gpu::Gpu(std::span<std::byte> memory)
    : memory_{.base = reinterpret_cast<std::uint64_t>(memory.data()), .length = memory.size()} {}

std::optional<Cuda::Allocation> Gpu::find(std::uint64_t address) {
  return address - memory_.base < memory_.length ? std::optional(memory_) : std::nullopt;
}

Status Gpu::describe(int /*device*/, Device& description) {
  description = {"0000:01:00.0", NicWrites::kNeedFlush};
  return {};
}

Status Gpu::makeStream(int /*device*/, std::unique_ptr<CudaStream>& stream) {
  stream = std::make_unique<LateStream>(stream_token_);
  return {};
}

Status Gpu::pin(int /*device*/, std::uint64_t base, std::uint64_t length) {
  return pins_.emplace(base, length).second ? Status() : Status::InvalidArgument("it is pinned");
}

Status Gpu::unpin(int /*device*/, std::uint64_t base) {
  return pins_.erase(base) == 1 ? Status() : Status::InvalidArgument("it is not pinned");
}

}  // namespace moonquake::sim
