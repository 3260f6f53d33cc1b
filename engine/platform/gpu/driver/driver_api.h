// NVIDIA's driver library, which is loaded at run time so that one build serves every machine.
#pragma once

#include <cuda.h>
#include <moonquake/status.h>

#include <string_view>

namespace moonquake::cuda {

// The driver functions that we call. cuda.h maps some of these names to later versions, both here
// and at the call sites. The last four are for the harness, whose kernels fill and check memory.
#define MOONQUAKE_CUDA_CALLS(X)        \
  X(cuInit)                            \
  X(cuGetErrorString)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceGetPCIBusId)               \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuCtxPushCurrent)                  \
  X(cuCtxPopCurrent)                   \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuPointerGetAttributes)            \
  X(cuPointerSetAttribute)             \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemHostRegister)                 \
  X(cuMemHostUnregister)               \
  X(cuMemGetHandleForAddressRange)     \
  X(cuIpcGetMemHandle)                 \
  X(cuIpcOpenMemHandle)                \
  X(cuIpcCloseMemHandle)               \
  X(cuFlushGPUDirectRDMAWrites)        \
  X(cuStreamCreateWithPriority)        \
  X(cuStreamDestroy)                   \
  X(cuStreamSynchronize)               \
  X(cuMemcpyAsync)                     \
  X(cuModuleLoadData)                  \
  X(cuModuleGetFunction)               \
  X(cuModuleUnload)                    \
  X(cuLaunchKernel)

/// The entry points of libcuda. The table is constant, and the library is never unloaded.
struct DriverApi {
  /// Loads the library, once per process, and initializes CUDA.
  static Status load(const DriverApi*& driver);
  /// Returns null unless something in this process has already loaded the library. Only
  /// `cuPointerGetAttributes` may be called, because a driver that is too old to initialize must
  /// still tell device memory from host memory.
  static const DriverApi* ifLoaded();

  /// Converts the result of a driver call to a status whose message is "call: description".
  Status check(std::string_view call, CUresult result) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define MOONQUAKE_CUDA_MEMBER(name) decltype(::name)* name = nullptr;
  MOONQUAKE_CUDA_CALLS(MOONQUAKE_CUDA_MEMBER)  // NOLINT(readability-identifier-naming): CUDA's.
#undef MOONQUAKE_CUDA_MEMBER
#if CUDA_VERSION >= 13000
  /// Null if the driver is too old to have it.
  decltype(::cuMemcpyBatchAsync)* memcpy_batch = nullptr;
#endif
};

/// Makes a context current on this thread for one scope. It also relaxes the capture mode, so that
/// the thread's calls do not invalidate a graph that another thread is capturing.
class ScopedContext {
 public:
  ScopedContext(const DriverApi& driver, CUcontext context);
  ~ScopedContext();

  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

  const Status& status() const { return status_; }

 private:
  const DriverApi& driver_;
  const Status status_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace moonquake::cuda
