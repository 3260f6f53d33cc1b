// Implements Cuda::system() on NVIDIA's driver. It works in each device's primary context, which is
// the one that the CUDA runtime, and so PyTorch, uses.
#include <moonquake/internal/cuda.h>

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/platform/gpu/driver/driver_api.h"
#include "engine/util/mutex.h"

namespace moonquake::cuda {

/// Creates a CUDA stream in `context`, which must be current on this thread and must outlive the
/// stream.
Status makeDriverStream(const DriverApi& driver, CUcontext context,
                        std::unique_ptr<CudaStream>& stream);

namespace {

class DriverStream final : public CudaStream {
 public:
  DriverStream(const DriverApi& driver, CUcontext context, CUstream stream)
      : driver_(driver), context_(context), stream_(stream) {}

  ~DriverStream() override {
    const ScopedContext scope(driver_, context_);
    if (!scope.status().ok()) return;
    driver_.cuStreamSynchronize(stream_);
    driver_.cuStreamDestroy(stream_);
  }

  Status copy(std::span<const CudaCopy> copies) override {
    const ScopedContext scope(driver_, context_);
    if (!scope.status().ok()) return scope.status();
#if CUDA_VERSION >= 13000
    if (copies.size() > 1 && driver_.memcpy_batch != nullptr) return copyBatch(copies);
#endif
    for (const CudaCopy& copy : copies) {
      const CUresult result = driver_.cuMemcpyAsync(copy.to, copy.from, copy.length, stream_);
      if (result != CUDA_SUCCESS) return driver_.check("cuMemcpyAsync", result);
    }
    return {};
  }

  Status synchronize() override {
    const ScopedContext scope(driver_, context_);
    if (!scope.status().ok()) return scope.status();
    return driver_.check("cuStreamSynchronize", driver_.cuStreamSynchronize(stream_));
  }

 private:
#if CUDA_VERSION >= 13000
  Status copyBatch(std::span<const CudaCopy> copies) {
    std::vector<CUdeviceptr> to(copies.size());
    std::vector<CUdeviceptr> from(copies.size());
    std::vector<std::size_t> lengths(copies.size());
    for (std::size_t i = 0; i < copies.size(); ++i) {
      to[i] = copies[i].to;
      from[i] = copies[i].from;
      lengths[i] = copies[i].length;
    }
    CUmemcpyAttributes attributes{};
    attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    attributes.flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE;
    std::size_t applies_from = 0;
    return driver_.check("cuMemcpyBatchAsync",
                         driver_.memcpy_batch(to.data(), from.data(), lengths.data(), copies.size(),
                                              &attributes, &applies_from, 1, stream_));
  }
#endif

  const DriverApi& driver_;
  CUcontext context_;
  CUstream stream_;
};

}  // namespace

Status makeDriverStream(const DriverApi& driver, CUcontext context,
                        std::unique_ptr<CudaStream>& stream) {
  // Some copies run as kernels, which should not queue behind the program's. CUDA clamps this value
  // to the valid range.
  constexpr int kHighestPriority = -100;
  CUstream created = nullptr;
  const CUresult result =
      driver.cuStreamCreateWithPriority(&created, CU_STREAM_NON_BLOCKING, kHighestPriority);
  if (result == CUDA_SUCCESS) stream = std::make_unique<DriverStream>(driver, context, created);
  return driver.check("cuStreamCreateWithPriority", result);
}

namespace {

Status readBusId(const DriverApi& driver, CUdevice device, std::string& bus_id) {
  std::array<char, 32> text{};
  const CUresult result = driver.cuDeviceGetPCIBusId(text.data(), text.size() - 1, device);
  bus_id = text.data();
  return driver.check("cuDeviceGetPCIBusId", result);
}

class DriverCuda final : public Cuda {
 public:
  ~DriverCuda() override {
    for (const auto& [ordinal, context] : contexts_)
      context.driver->cuDevicePrimaryCtxRelease(context.device);
  }

  std::optional<Allocation> find(std::uint64_t address) override {
    const DriverApi* driver = DriverApi::ifLoaded();
    if (driver == nullptr) return std::nullopt;
    unsigned type = 0;
    unsigned managed = 0;
    int device = 0;
    CUdeviceptr base = 0;
    std::size_t length = 0;
    std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                             CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                             CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                             CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, attributes.size()> values = {&type, &managed, &device, &base, &length};
    // This call needs no context. It fails before cuInit, when there can be no device memory
    // anyway.
    const CUresult result = driver->cuPointerGetAttributes(attributes.size(), attributes.data(),
                                                           values.data(), address);
    if (result != CUDA_SUCCESS || (type != CU_MEMORYTYPE_DEVICE && managed == 0)) {
      return std::nullopt;
    }
    if (address - base >= length) return std::nullopt;
    return Allocation{device, base, length, managed != 0};
  }

  Status syncCopiesTo(const Allocation& allocation) override {
    return call(allocation.device, "cuPointerSetAttribute", [&](const DriverApi& driver) {
      const unsigned on = 1;
      return driver.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, allocation.base);
    });
  }

  std::vector<std::string> busIds() override {
    std::vector<std::string> ids;
    const DriverApi* driver = nullptr;
    if (!DriverApi::load(driver).ok()) return ids;
    CUdevice device = 0;
    for (int ordinal = 0; driver->cuDeviceGet(&device, ordinal) == CUDA_SUCCESS; ++ordinal) {
      // A device whose bus id cannot be read keeps its index, and counts as near no NIC.
      readBusId(*driver, device, ids.emplace_back());
    }
    return ids;
  }

  Status describe(int device, Device& description) override {
    PrimaryContext context;
    if (Status status = retain(device, context); !status.ok()) return status;
    const DriverApi& driver = *context.driver;
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      return driver.cuDeviceGetAttribute(&value, which, context.device) == CUDA_SUCCESS ? value : 0;
    };
    description.nic_writes = GpuDirectWriteSupport::kUnsupported;
    if (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
        CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) {
      description.nic_writes = GpuDirectWriteSupport::kOrdered;
    } else if ((attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0) {
      description.nic_writes = GpuDirectWriteSupport::kNeedFlush;
    }
    return readBusId(driver, context.device, description.bus_id);
  }

  Status makeStream(int device, std::unique_ptr<CudaStream>& stream) override {
    PrimaryContext context;
    if (Status status = retain(device, context); !status.ok()) return status;
    const ScopedContext scope(*context.driver, context.handle);
    return scope.status().ok() ? makeDriverStream(*context.driver, context.handle, stream)
                               : scope.status();
  }

  Status allocate(int device, std::uint64_t length, std::uint64_t& base) override {
    CUdeviceptr allocated = 0;
    Status status = call(device, "cuMemAlloc", [&](const DriverApi& driver) {
      return driver.cuMemAlloc(&allocated, length);
    });
    base = allocated;
    return status;
  }

  Status free(int device, std::uint64_t base) override {
    return call(device, "cuMemFree",
                [&](const DriverApi& driver) { return driver.cuMemFree(base); });
  }

  Status pin(int device, std::uint64_t base, std::uint64_t length) override {
    return call(device, "cuMemHostRegister", [&](const DriverApi& driver) {
      return driver.cuMemHostRegister(reinterpret_cast<void*>(base), length,
                                      CU_MEMHOSTREGISTER_PORTABLE);
    });
  }

  Status unpin(int device, std::uint64_t base) override {
    return call(device, "cuMemHostUnregister", [&](const DriverApi& driver) {
      return driver.cuMemHostUnregister(reinterpret_cast<void*>(base));
    });
  }

  Status exportIpc(const Allocation& allocation, IpcHandle& handle) override {
    CUipcMemHandle exported{};
    Status status = call(allocation.device, "cuIpcGetMemHandle", [&](const DriverApi& driver) {
      return driver.cuIpcGetMemHandle(&exported, allocation.base);
    });
    handle = std::bit_cast<IpcHandle>(exported);
    return status;
  }

  Status openIpc(int device, const IpcHandle& handle, std::uint64_t& base) override {
    CUdeviceptr mapped = 0;
    Status status = call(device, "cuIpcOpenMemHandle", [&](const DriverApi& driver) {
      return driver.cuIpcOpenMemHandle(&mapped, std::bit_cast<CUipcMemHandle>(handle),
                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    });
    base = mapped;
    return status;
  }

  Status closeIpc(int device, std::uint64_t base) override {
    return call(device, "cuIpcCloseMemHandle",
                [&](const DriverApi& driver) { return driver.cuIpcCloseMemHandle(base); });
  }

  Status exportDmabuf(int device, std::uint64_t base, std::uint64_t length, int& fd) override {
    return call(device, "cuMemGetHandleForAddressRange", [&](const DriverApi& driver) {
      return driver.cuMemGetHandleForAddressRange(&fd, base, length,
                                                  CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    });
  }

  Status flushNicWrites(int device) override {
    return call(device, "cuFlushGPUDirectRDMAWrites", [](const DriverApi& driver) {
      return driver.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                               CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
    });
  }

 private:
  struct PrimaryContext {
    const DriverApi* driver = nullptr;
    CUdevice device = 0;
    CUcontext handle = nullptr;
  };

  Status retain(int ordinal, PrimaryContext& context) {
    const MutexLock lock(mutex_);
    if (const auto cached = contexts_.find(ordinal); cached != contexts_.end()) {
      context = cached->second;
      return {};
    }
    if (Status status = DriverApi::load(context.driver); !status.ok()) return status;
    const DriverApi& driver = *context.driver;
    Status status = driver.check("cuDeviceGet", driver.cuDeviceGet(&context.device, ordinal));
    if (!status.ok()) return status;
    status = driver.check("cuDevicePrimaryCtxRetain",
                          driver.cuDevicePrimaryCtxRetain(&context.handle, context.device));
    if (status.ok()) contexts_.emplace(ordinal, context);
    return status;
  }

  template <typename Call>
  Status call(int device, std::string_view name, Call invoke) {
    PrimaryContext context;
    if (Status status = retain(device, context); !status.ok()) return status;
    const ScopedContext scope(*context.driver, context.handle);
    return scope.status().ok() ? context.driver->check(name, invoke(*context.driver))
                               : scope.status();
  }

  Mutex mutex_;
  std::map<int, PrimaryContext> contexts_ GUARDED_BY(mutex_);
};

}  // namespace
}  // namespace moonquake::cuda

namespace moonquake {

std::shared_ptr<Cuda> Cuda::system() { return std::make_shared<cuda::DriverCuda>(); }

}  // namespace moonquake
