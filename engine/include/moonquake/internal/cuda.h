// The engine's seam to GPUs: the part of CUDA that it uses. A device is named by its ordinal in
// this process. All of Cuda's methods are thread-safe, and leave the thread's own context as it
// was.
#pragma once

#include <moonquake/status.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace moonquake {

/// Either end may be the host's memory, a device's, or a mapping of another process's.
struct CudaCopy {
  std::uint64_t to = 0;
  std::uint64_t from = 0;
  std::uint64_t length = 0;
};

/// It waits for no other stream. For one thread at a time; destroy it before its Cuda.
class CudaStream {
 public:
  /// Waits for its copies.
  virtual ~CudaStream() = default;

  /// Starts the copies, in no order among themselves. After an error, some may have started.
  virtual Status copy(std::span<const CudaCopy> copies) = 0;
  /// Afterwards none of its copies touches memory. After an error, some may not have been made.
  virtual Status synchronize() = 0;
};

class Cuda {
 public:
  struct Allocation {
    int device = 0;
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    bool managed = false;  ///< It migrates, so only copies can reach it.
  };

  /// What a NIC's write to a device needs, before kernels that start afterwards see it.
  enum class NicWrites : std::uint8_t { kUnsupported, kNeedFlush, kOrdered };

  struct Device {
    std::string bus_id;  ///< Such as "0000:3b:00.0".
    NicWrites nic_writes = NicWrites::kUnsupported;
  };

  using IpcHandle = std::array<std::uint8_t, 64>;

  virtual ~Cuda() = default;

  /// NVIDIA's driver. Without one, or in a build without the toolkit, it finds no device memory and
  /// refuses the rest.
  static std::shared_ptr<Cuda> system();

  /// None for any memory but a device's. Unlike the others, it never starts CUDA.
  virtual std::optional<Allocation> find(std::uint64_t address) = 0;
  /// From now on, a blocking copy into the allocation has ended when its call returns.
  virtual Status syncCopiesTo(const Allocation& allocation) = 0;

  /// Of every device, by ordinal. Unlike `describe`, it makes no context on any of them.
  virtual std::vector<std::string> busIds() { return {}; }
  virtual Status describe(int device, Device& description) = 0;
  virtual Status makeStream(int device, std::unique_ptr<CudaStream>& stream) = 0;

  virtual Status allocate(int device, std::uint64_t length, std::uint64_t& base) = 0;
  virtual Status free(int device, std::uint64_t base) = 0;
  /// Locks the host's pages, for every device's copies.
  virtual Status pin(int device, std::uint64_t base, std::uint64_t length) = 0;
  virtual Status unpin(int device, std::uint64_t base) = 0;

  /// With the handle, any other process on the machine can read and write the whole allocation.
  virtual Status exportIpc(const Allocation& allocation, IpcHandle& handle) = 0;
  /// Maps it for that device's streams. Opens of one allocation share a mapping, and are counted.
  virtual Status openIpc(int device, const IpcHandle& handle, std::uint64_t& base) = 0;
  virtual Status closeIpc(int device, std::uint64_t base) = 0;

  /// The range is of whole pages of the host's. The caller closes `fd`.
  virtual Status exportDmabuf(int device, std::uint64_t base, std::uint64_t length, int& fd) = 0;
  virtual Status flushNicWrites(int device) = 0;
};

}  // namespace moonquake
