// A stand-in for CUDA, on host memory. The CPU faults on its device addresses, and a thread for
// each stream makes the copies. Each instance plays one process; IPC reaches any other on the
// machine that runs as the same user, and the software RDMA device takes its dmabufs. Thread-safe.
#pragma once

#include <moonquake/internal/cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace moonquake {

struct SoftCudaOptions {
  std::vector<Cuda::Device> devices{{"0000:01:00.0", Cuda::NicWrites::kNeedFlush}};
  /// Told of what CUDA would punish only now and then, such as memory freed under a copy.
  std::function<void(const std::string&)> on_misuse{};
};

struct SoftCudaCounts {
  // What exists now.
  std::uint64_t allocations = 0;
  std::uint64_t mappings = 0;
  std::uint64_t pins = 0;
  std::uint64_t streams = 0;

  bool operator==(const SoftCudaCounts&) const = default;
};

class SoftCuda : public Cuda {
 public:
  enum class Call : std::uint8_t {
    kDescribe,
    kMakeStream,
    kAllocate,
    kPin,
    kExportIpc,
    kOpenIpc,
    kExportDmabuf,
    kFlush,
    kStartCopies,
    /// On the stream's thread, before each batch. After an error the batch is not made, and
    /// `synchronize` reports it.
    kMakeCopies,
    /// Likewise, before a batch that has an end in host memory which is not pinned.
    kCopyPageable,
  };

  /// Asked before each call, which fails if it returns an error. It may block, to hold the call up.
  using Hook = std::function<Status(Call)>;

  static std::shared_ptr<SoftCuda> create(SoftCudaOptions options = {});

  virtual void setHook(Hook hook) = 0;
  virtual SoftCudaCounts counts() = 0;
};

}  // namespace moonquake
