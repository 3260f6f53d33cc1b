// A fake libcuda.so.1 on top of SoftCuda, so that the code which calls NVIDIA's driver runs in CI.
// It rejects what cuda.h forbids, such as a call with no context. It proves nothing about a real
// GPU.
#include <cuda.h>
#include <moonquake/internal/soft_cuda.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/gpu/pattern_range.h"

namespace {

using moonquake::Cuda;
using moonquake::CudaCopy;
using moonquake::CudaStream;
using moonquake::Status;
using moonquake::gpu::PatternRange;

std::atomic<bool> started{false};
std::atomic<int> context_refs{0};
thread_local int contexts_pushed = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
// The addresses of these variables serve as the handles.
char the_context, the_module, fill_kernel, check_kernel;

Cuda& softCuda() {
  static const auto* const kSoft = new auto(moonquake::SoftCuda::create());
  return **kSoft;
}

CUresult resultOf(const Status& status) {
  return status.ok() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

template <typename Call>
CUresult inContext(Call call) {
  if (!started) return CUDA_ERROR_NOT_INITIALIZED;
  return contexts_pushed > 0 && context_refs > 0 ? resultOf(call()) : CUDA_ERROR_INVALID_CONTEXT;
}

Status require(bool condition) {
  return condition ? Status() : Status::InvalidArgument("forbidden");
}

CudaStream* streamOf(CUstream stream) { return reinterpret_cast<CudaStream*>(stream); }

Status copyNow(const CudaCopy& copy) {
  std::unique_ptr<CudaStream> stream;
  Status status = softCuda().makeStream(0, stream);
  if (status.ok()) status = stream->copy({&copy, 1});
  return status.ok() ? stream->synchronize() : status;
}

/// Runs a kernel on a host copy of the range, one word at a time. `mismatch_address` is the second
/// argument of the check kernel, and null for the fill kernel.
Status runKernel(PatternRange range, const std::uint64_t* mismatch_address) {
  std::vector<std::uint64_t> host_copy(range.endIndex());
  const auto device = reinterpret_cast<std::uint64_t>(range.memory) + range.begin;
  range.memory = reinterpret_cast<std::uint8_t*>(host_copy.data());
  const auto host = reinterpret_cast<std::uint64_t>(range.memory) + range.begin;
  const std::uint64_t length = range.end - range.begin;
  if (length == 0) return {};
  if (mismatch_address == nullptr) {
    for (auto i = range.firstIndex(); i < range.endIndex(); ++i) range.fill(i);
    return copyNow({device, host, length});
  }
  if (Status status = copyNow({host, device, length}); !status.ok()) return status;
  for (auto i = range.firstIndex(); i < range.endIndex(); ++i) {
    const std::uint64_t at = range.mismatch(i);
    if (at != range.end)
      return copyNow({*mismatch_address, reinterpret_cast<std::uint64_t>(&at), sizeof at});
  }
  return {};
}

}  // namespace

CUresult cuInit(unsigned flags) {
  started = true;
  return resultOf(require(flags == 0));
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the fake driver refuses";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = 0;
  if (!started) return CUDA_ERROR_NOT_INITIALIZED;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const bool flush = attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS;
  *value = flush ? CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST : 0;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice) {
  std::strncpy(id, "0000:3B:00.0", size);
  return resultOf(require(size >= 13));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = reinterpret_cast<CUcontext>(&the_context);
  ++context_refs;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return resultOf(require(--context_refs >= 0)); }

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  *active = context_refs > 0 ? 1 : 0;
  return started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != reinterpret_cast<CUcontext>(&the_context)) return CUDA_ERROR_INVALID_CONTEXT;
  ++contexts_pushed;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) { return resultOf(require(--contexts_pushed >= 0)); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  if (!started) return CUDA_ERROR_NOT_INITIALIZED;
  const auto found = softCuda().find(address);
  for (unsigned i = 0; found && i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned*>(values[i]) = CU_MEMORYTYPE_DEVICE;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
      *static_cast<CUdeviceptr*>(values[i]) = found->base;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      *static_cast<std::size_t*>(values[i]) = found->length;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void*, CUpointer_attribute, CUdeviceptr address) {
  return inContext([&] { return require(softCuda().find(address).has_value()); });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  std::uint64_t base = 0;
  const CUresult result = inContext([&] { return softCuda().allocate(0, size, base); });
  *address = base;
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  return inContext([&] { return softCuda().free(0, address); });
}

CUresult cuMemHostRegister(void* start, std::size_t size, unsigned) {
  return inContext([&] { return softCuda().pin(0, reinterpret_cast<std::uint64_t>(start), size); });
}

CUresult cuMemHostUnregister(void* start) {
  return inContext([&] { return softCuda().unpin(0, reinterpret_cast<std::uint64_t>(start)); });
}

CUresult cuMemGetHandleForAddressRange(void* fd, CUdeviceptr address, std::size_t size,
                                       CUmemRangeHandleType, unsigned long long) {
  return inContext(
      [&] { return softCuda().exportDmabuf(0, address, size, *static_cast<int*>(fd)); });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  Cuda::IpcHandle made{};
  const CUresult result = inContext([&] { return softCuda().exportIpc({0, address}, made); });
  *handle = std::bit_cast<CUipcMemHandle>(made);
  return result;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  std::uint64_t base = 0;
  const CUresult result = inContext(
      [&] { return softCuda().openIpc(0, std::bit_cast<Cuda::IpcHandle>(handle), base); });
  *address = base;
  return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return inContext([&] { return softCuda().closeIpc(0, address); });
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget,
                                    CUflushGPUDirectRDMAWritesScope) {
  return inContext([] { return Status(); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  std::unique_ptr<CudaStream> made;
  const CUresult result = inContext([&] { return softCuda().makeStream(0, made); });
  *stream = reinterpret_cast<CUstream>(made.release());
  return result;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete streamOf(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return inContext([&] { return stream == nullptr ? Status() : streamOf(stream)->synchronize(); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  const CudaCopy copy{to, from, size};
  return inContext([&] { return streamOf(stream)->copy({&copy, 1}); });
}

#if CUDA_VERSION >= 13000
CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                            std::size_t count, CUmemcpyAttributes* attributes, std::size_t* starts,
                            std::size_t attribute_count, CUstream stream) {
  if (stream == nullptr || attribute_count == 0 || attribute_count > count || starts[0] != 0 ||
      attributes[0].srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_INVALID) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  std::vector<CudaCopy> copies(count);
  for (std::size_t i = 0; i < count; ++i) copies[i] = {to[i], from[i], sizes[i]};
  return inContext([&] { return streamOf(stream)->copy(copies); });
}
#endif

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::uint32_t kFatbinMagic = 0xba55ed50;
  *module = reinterpret_cast<CUmodule>(&the_module);
  return inContext(
      [&] { return require(*static_cast<const std::uint32_t*>(image) == kFatbinMagic); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  const bool fills = std::string_view(name) == "fillPattern";
  *function = reinterpret_cast<CUfunction>(fills ? &fill_kernel : &check_kernel);
  return inContext([&] { return require(fills || std::string_view(name) == "checkPattern"); });
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned, CUstream, void** arguments, void**) {
  if (blocks == 0 || threads == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  const bool fills = function == reinterpret_cast<CUfunction>(&fill_kernel);
  return inContext([&] {
    return runKernel(*static_cast<PatternRange*>(arguments[0]),
                     fills ? nullptr : static_cast<std::uint64_t*>(arguments[1]));
  });
}
