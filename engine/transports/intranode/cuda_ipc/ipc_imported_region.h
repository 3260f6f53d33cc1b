#pragma once

#include <moonquake/internal/cuda.h>

#include <map>
#include <memory>

#include "engine/control/engine_runtime.h"
#include "engine/transports/intranode/initiator/imported_region.h"

namespace moonquake::ipc {

/// What `Terms::key` holds. CUDA lends only whole allocations.
struct Key {
  Cuda::IpcHandle handle{};
  std::uint64_t offset = 0;  ///< Of the registration, in its allocation.

  static auto fields(auto& m) { return std::tie(m.handle, m.offset); }
};

/// A neighbour's allocation, as one of our GPUs has it mapped. It may be destroyed on any thread.
class Mapping {
 public:
  /// Slow.
  static Status open(std::shared_ptr<Cuda> cuda, int gpu, const Key& key,
                     std::shared_ptr<const Mapping>& mapping);
  Mapping(std::shared_ptr<Cuda> cuda, int gpu, std::uint64_t base)
      : cuda_(std::move(cuda)), gpu_(gpu), base_(base) {}
  ~Mapping() { cuda_->closeIpc(gpu_, base_); }

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::uint64_t base() const { return base_; }

 private:
  const std::shared_ptr<Cuda> cuda_;
  const int gpu_;
  const std::uint64_t base_;
};

/// A grant on a GPU's memory, which is mapped for each of our GPUs when that first needs it.
class IpcGrant final : public nearby::Grant {
 public:
  struct View {
    std::shared_ptr<const Mapping> mapping{};
    bool opening = false;
    Status refusal{};  ///< Of the last try, which stands until `retry_at`.
    TimePoint retry_at{};
  };

  IpcGrant(Basis basis, const Key& key, Executor& memory)
      : Grant(std::move(basis)), key_(key), memory_(memory) {}
  /// Unmapping may wait for the GPU, so it is left to the memory executor.
  ~IpcGrant() override;

  const Key& key() const { return key_; }
  /// For the network executor.
  View& view(int gpu) const { return views_[gpu]; }

 private:
  const Key key_;
  Executor& memory_;
  mutable std::map<int, View> views_;
};

}  // namespace moonquake::ipc
