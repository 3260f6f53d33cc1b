// The engine's interface to GPUs: the subset of CUDA that it uses. A device is identified by its
// ordinal in this process. All of Cuda's methods are thread-safe, and leave the calling thread's
// current context unchanged.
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

/// One copy. Each address may be in host memory, in device memory, or in a mapping of another
/// process's device memory.
struct CudaCopy {
  std::uint64_t to = 0;
  std::uint64_t from = 0;
  std::uint64_t length = 0;
};

/// A stream that never synchronises with other streams. Use it from one thread at a time, and
/// destroy it before its Cuda.
class CudaStream {
 public:
  /// Waits for the stream's copies to finish.
  virtual ~CudaStream() = default;

  /// Starts the copies, which may run in any order. After an error, some of them may have started.
  virtual Status copy(std::span<const CudaCopy> copies) = 0;
  /// Waits until none of the stream's copies touches memory. After an error, some of them may not
  /// have been performed.
  virtual Status synchronize() = 0;
};

class Cuda {
 public:
  struct Allocation {
    int device = 0;
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    bool managed = false;  ///< Managed memory migrates, so only copies can reach it.
  };

  /// Whether a NIC can write to a device, and whether such a write must be flushed before kernels
  /// that start later can see it.
  enum class GpuDirectWriteSupport : std::uint8_t { kUnsupported, kNeedFlush, kOrdered };

  struct Device {
    std::string bus_id;  ///< The PCI address, such as "0000:3b:00.0".
    GpuDirectWriteSupport nic_writes = GpuDirectWriteSupport::kUnsupported;
  };

  using IpcHandle = std::array<std::uint8_t, 64>;

  virtual ~Cuda() = default;

  /// Returns the implementation on NVIDIA's driver. Without a driver, or in a build without the
  /// toolkit, it finds no device memory and fails every other call.
  static std::shared_ptr<Cuda> system();

  /// Returns the allocation that holds `address`, or nullopt if that is not device memory. Unlike
  /// the other methods, it never initialises CUDA.
  virtual std::optional<Allocation> find(std::uint64_t address) = 0;
  /// Makes later blocking copies into the allocation complete before their calls return.
  virtual Status syncCopiesTo(const Allocation& allocation) = 0;

  /// Returns every device's PCI address, by ordinal. Unlike `describe`, it creates no context.
  virtual std::vector<std::string> busIds() { return {}; }
  virtual Status describe(int device, Device& description) = 0;
  virtual Status makeStream(int device, std::unique_ptr<CudaStream>& stream) = 0;

  virtual Status allocate(int device, std::uint64_t length, std::uint64_t& base) = 0;
  virtual Status free(int device, std::uint64_t base) = 0;
  /// Page-locks host memory, for copies on every device.
  virtual Status pin(int device, std::uint64_t base, std::uint64_t length) = 0;
  virtual Status unpin(int device, std::uint64_t base) = 0;

  /// Exports an IPC handle, with which any other process on the machine can read and write the
  /// whole allocation.
  virtual Status exportIpc(const Allocation& allocation, IpcHandle& handle) = 0;
  /// Maps an exported allocation for that device's streams. Opens of one allocation share a
  /// reference-counted mapping.
  virtual Status openIpc(int device, const IpcHandle& handle, std::uint64_t& base) = 0;
  virtual Status closeIpc(int device, std::uint64_t base) = 0;

  /// Exports a range, which must consist of whole host pages, as a dma-buf. The caller closes `fd`.
  virtual Status exportDmabuf(int device, std::uint64_t base, std::uint64_t length, int& fd) = 0;
  virtual Status flushNicWrites(int device) = 0;
};

}  // namespace moonquake
