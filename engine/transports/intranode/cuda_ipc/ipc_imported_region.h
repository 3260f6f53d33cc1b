#pragma once

#include <moonquake/internal/cuda.h>

#include <map>
#include <memory>

#include "engine/control/engine_runtime.h"
#include "engine/transports/intranode/initiator/imported_region.h"

namespace moonquake::ipc {

/// The content of `ExportInfo::key` for CUDA IPC. CUDA exports only whole allocations.
struct IpcRegionHandle {
  Cuda::IpcHandle handle{};
  std::uint64_t offset = 0;  ///< The offset of the registration in its allocation.

  static auto fields(auto& m) { return std::tie(m.handle, m.offset); }
};

/// A local peer's allocation, mapped for one of our GPUs. It may be destroyed on any thread.
class IpcMapping {
 public:
  /// This call is slow.
  static Status open(std::shared_ptr<Cuda> cuda, int gpu, const IpcRegionHandle& region_handle,
                     std::shared_ptr<const IpcMapping>& mapping);
  IpcMapping(std::shared_ptr<Cuda> cuda, int gpu, std::uint64_t base)
      : cuda_(std::move(cuda)), gpu_(gpu), base_(base) {}
  ~IpcMapping() { cuda_->closeIpc(gpu_, base_); }

  IpcMapping(const IpcMapping&) = delete;
  IpcMapping& operator=(const IpcMapping&) = delete;

  std::uint64_t base() const { return base_; }

 private:
  const std::shared_ptr<Cuda> cuda_;
  const int gpu_;
  const std::uint64_t base_;
};

/// A local peer's GPU memory. It is mapped for each of our GPUs when that GPU first needs it.
class IpcImportedRegion final : public intranode::ImportedRegion {
 public:
  struct PerGpuMapping {
    std::shared_ptr<const IpcMapping> mapping{};
    bool opening = false;
    Status open_error{};  ///< The result of the last try to map it. It is reused until `retry_at`.
    TimePoint retry_at{};
  };

  IpcImportedRegion(Params params, const IpcRegionHandle& region_handle, Executor& memory_executor)
      : ImportedRegion(std::move(params)),
        region_handle_(region_handle),
        memory_executor_(memory_executor) {}
  /// Unmapping may wait for the GPU, so the destructor leaves it to the memory executor.
  ~IpcImportedRegion() override;

  const IpcRegionHandle& regionHandle() const { return region_handle_; }
  /// Only the network executor may call this.
  PerGpuMapping& mappingFor(int gpu) const { return mappings_[gpu]; }

 private:
  const IpcRegionHandle region_handle_;
  Executor& memory_executor_;
  mutable std::map<int, PerGpuMapping> mappings_;
};

}  // namespace moonquake::ipc
