// A software model of CUDA, on host memory. Its device addresses fault when the CPU touches them,
// and each stream has a thread that runs its copies. Each instance acts as one process. IPC reaches
// any other instance on the machine that runs as the same user, and the software RDMA device
// accepts its dmabufs. Thread-safe.
#pragma once

#include <moonquake/internal/cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace moonquake {

struct SoftCudaOptions {
  std::vector<Cuda::Device> devices{{"0000:01:00.0", Cuda::GpuDirectWriteSupport::kNeedFlush}};
  /// Called for misuse that real CUDA would catch only sometimes, such as freeing memory during a
  /// copy.
  std::function<void(const std::string&)> on_misuse{};
};

/// The numbers of CUDA objects that have been created and not yet released.
struct SoftCudaCounts {
  std::uint64_t allocations = 0;
  std::uint64_t mappings = 0;
  std::uint64_t pins = 0;
  std::uint64_t streams = 0;

  bool operator==(const SoftCudaCounts&) const = default;
};

class SoftCuda : public Cuda {
 public:
  /// The points at which the hook is called.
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
    /// Called on the stream's thread, before each batch of copies. After an error the batch is
    /// skipped, and `synchronize` reports the error.
    kMakeCopies,
    /// As kMakeCopies, but only before a batch that reads or writes pageable host memory.
    kCopyPageable,
  };

  /// Runs before each call, which fails if the hook returns an error. It may block, to delay the
  /// call.
  using Hook = std::function<Status(Call)>;

  static std::shared_ptr<SoftCuda> create(SoftCudaOptions options = {});

  virtual void setHook(Hook hook) = 0;
  virtual SoftCudaCounts counts() = 0;
};

}  // namespace moonquake
