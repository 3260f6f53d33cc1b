// The allocation that holds a node's slots, for one life, if they are on a GPU.
#pragma once

#include <moonquake/internal/cuda.h>
#include <moonquake/internal/soft_cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>

#include "harness/live/protocol/node_config.h"

namespace moonquake::live {

struct DeviceSlots {
  Status status;
  std::uint64_t base = 0;
  Cuda::IpcHandle handle{};

  auto fields() { return std::tie(status, base, handle); }
};

class DeviceMemory {
 public:
  DeviceMemory(GpuKind kind, std::function<void(const std::string&)> on_misuse);

  /// For the engine. Null leaves it to find its own.
  std::shared_ptr<Cuda> cuda() const { return cuda_; }
  /// Once. The keeper maps it, so it is never freed but by the end of the process.
  DeviceSlots allocate(std::size_t size);
  /// What the engine has left on the stand-in, or "".
  std::string leftovers() const;

 private:
  std::shared_ptr<SoftCuda> soft_;
  std::shared_ptr<Cuda> cuda_;
};

}  // namespace moonquake::live
