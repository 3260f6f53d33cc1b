// Cuda::system() on NVIDIA's driver. It works in each device's primary context, which is the one
// that the CUDA runtime, and so PyTorch, uses.
#include <moonquake/internal/cuda.h>

#include <array>
#include <bit>
#include <map>
#include <string>
#include <vector>

#include "engine/platform/gpu/driver/driver_api.h"
#include "engine/platform/gpu/driver/driver_stream.h"
#include "engine/util/mutex.h"

namespace moonquake::cuda {
namespace {

Status readBusId(const Driver& driver, CUdevice device, std::string& bus_id) {
  std::array<char, 32> text{};
  const CUresult result = driver.cuDeviceGetPCIBusId(text.data(), text.size() - 1, device);
  bus_id = text.data();
  return driver.check("cuDeviceGetPCIBusId", result);
}

class DriverCuda final : public Cuda {
 public:
  ~DriverCuda() override {
    for (const auto& [ordinal, held] : retained_)
      held.driver->cuDevicePrimaryCtxRelease(held.device);
  }

  std::optional<Allocation> find(std::uint64_t address) override {
    const Driver* driver = Driver::ifLoaded();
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
    // It needs no context. Before cuInit it fails, and there can be no device memory.
    const CUresult result = driver->cuPointerGetAttributes(attributes.size(), attributes.data(),
                                                           values.data(), address);
    if (result != CUDA_SUCCESS || (type != CU_MEMORYTYPE_DEVICE && managed == 0)) {
      return std::nullopt;
    }
    if (address - base >= length) return std::nullopt;
    return Allocation{device, base, length, managed != 0};
  }

  Status syncCopiesTo(const Allocation& allocation) override {
    return call(allocation.device, "cuPointerSetAttribute", [&](const Driver& driver) {
      const unsigned on = 1;
      return driver.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, allocation.base);
    });
  }

  std::vector<std::string> busIds() override {
    std::vector<std::string> ids;
    const Driver* driver = nullptr;
    if (!Driver::start(driver).ok()) return ids;
    CUdevice device = 0;
    for (int ordinal = 0; driver->cuDeviceGet(&device, ordinal) == CUDA_SUCCESS; ++ordinal) {
      // A device whose address cannot be read keeps its place, and is near no NIC.
      readBusId(*driver, device, ids.emplace_back());
    }
    return ids;
  }

  Status describe(int device, Device& description) override {
    Context context;
    if (Status status = retain(device, context); !status.ok()) return status;
    const Driver& driver = *context.driver;
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      return driver.cuDeviceGetAttribute(&value, which, context.device) == CUDA_SUCCESS ? value : 0;
    };
    description.nic_writes = NicWrites::kUnsupported;
    if (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
        CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) {
      description.nic_writes = NicWrites::kOrdered;
    } else if ((attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0) {
      description.nic_writes = NicWrites::kNeedFlush;
    }
    return readBusId(driver, context.device, description.bus_id);
  }

  Status makeStream(int device, std::unique_ptr<CudaStream>& stream) override {
    Context context;
    if (Status status = retain(device, context); !status.ok()) return status;
    const InContext in(*context.driver, context.handle);
    return in.status().ok() ? makeDriverStream(*context.driver, context.handle, stream)
                            : in.status();
  }

  Status allocate(int device, std::uint64_t length, std::uint64_t& base) override {
    CUdeviceptr allocated = 0;
    Status status = call(device, "cuMemAlloc", [&](const Driver& driver) {
      return driver.cuMemAlloc(&allocated, length);
    });
    base = allocated;
    return status;
  }

  Status free(int device, std::uint64_t base) override {
    return call(device, "cuMemFree", [&](const Driver& driver) { return driver.cuMemFree(base); });
  }

  Status pin(int device, std::uint64_t base, std::uint64_t length) override {
    return call(device, "cuMemHostRegister", [&](const Driver& driver) {
      return driver.cuMemHostRegister(reinterpret_cast<void*>(base), length,
                                      CU_MEMHOSTREGISTER_PORTABLE);
    });
  }

  Status unpin(int device, std::uint64_t base) override {
    return call(device, "cuMemHostUnregister", [&](const Driver& driver) {
      return driver.cuMemHostUnregister(reinterpret_cast<void*>(base));
    });
  }

  Status exportIpc(const Allocation& allocation, IpcHandle& handle) override {
    CUipcMemHandle exported{};
    Status status = call(allocation.device, "cuIpcGetMemHandle", [&](const Driver& driver) {
      return driver.cuIpcGetMemHandle(&exported, allocation.base);
    });
    handle = std::bit_cast<IpcHandle>(exported);
    return status;
  }

  Status openIpc(int device, const IpcHandle& handle, std::uint64_t& base) override {
    CUdeviceptr mapped = 0;
    Status status = call(device, "cuIpcOpenMemHandle", [&](const Driver& driver) {
      return driver.cuIpcOpenMemHandle(&mapped, std::bit_cast<CUipcMemHandle>(handle),
                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    });
    base = mapped;
    return status;
  }

  Status closeIpc(int device, std::uint64_t base) override {
    return call(device, "cuIpcCloseMemHandle",
                [&](const Driver& driver) { return driver.cuIpcCloseMemHandle(base); });
  }

  Status exportDmabuf(int device, std::uint64_t base, std::uint64_t length, int& fd) override {
    return call(device, "cuMemGetHandleForAddressRange", [&](const Driver& driver) {
      return driver.cuMemGetHandleForAddressRange(&fd, base, length,
                                                  CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    });
  }

  Status flushNicWrites(int device) override {
    return call(device, "cuFlushGPUDirectRDMAWrites", [](const Driver& driver) {
      return driver.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                               CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
    });
  }

 private:
  struct Context {
    const Driver* driver = nullptr;
    CUdevice device = 0;
    CUcontext handle = nullptr;
  };

  Status retain(int ordinal, Context& context) {
    const Lock lock(mutex_);
    if (const auto known = retained_.find(ordinal); known != retained_.end()) {
      context = known->second;
      return {};
    }
    if (Status status = Driver::start(context.driver); !status.ok()) return status;
    const Driver& driver = *context.driver;
    Status status = driver.check("cuDeviceGet", driver.cuDeviceGet(&context.device, ordinal));
    if (!status.ok()) return status;
    status = driver.check("cuDevicePrimaryCtxRetain",
                          driver.cuDevicePrimaryCtxRetain(&context.handle, context.device));
    if (status.ok()) retained_.emplace(ordinal, context);
    return status;
  }

  template <typename Call>
  Status call(int device, std::string_view name, Call make) {
    Context context;
    if (Status status = retain(device, context); !status.ok()) return status;
    const InContext in(*context.driver, context.handle);
    return in.status().ok() ? context.driver->check(name, make(*context.driver)) : in.status();
  }

  Mutex mutex_;
  std::map<int, Context> retained_ GUARDED_BY(mutex_);
};

}  // namespace
}  // namespace moonquake::cuda

namespace moonquake {

std::shared_ptr<Cuda> Cuda::system() { return std::make_shared<cuda::DriverCuda>(); }

}  // namespace moonquake
