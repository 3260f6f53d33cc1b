// NVIDIA's driver library, which is loaded at run time so that one build serves every machine.
#pragma once

#include <cuda.h>
#include <moonquake/status.h>

#include <string_view>

namespace moonquake::cuda {

// cuda.h turns some of these names into those of later versions, here and where they are called.
// The last four are for the harness, whose kernels fill and check memory.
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

/// Constant, and never unloaded.
struct Driver {
  /// Loads it and starts CUDA, once in a process.
  static Status start(const Driver*& driver);
  /// Null unless something in this process has loaded it already. Only `cuPointerGetAttributes` may
  /// be called: a driver that is too old to start must still tell its memory from the host's.
  static const Driver* ifLoaded();

  /// OK, or "call: what the result means".
  Status check(std::string_view call, CUresult result) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define MOONQUAKE_CUDA_MEMBER(name) decltype(::name)* name = nullptr;
  MOONQUAKE_CUDA_CALLS(MOONQUAKE_CUDA_MEMBER)  // NOLINT(readability-identifier-naming): CUDA's.
#undef MOONQUAKE_CUDA_MEMBER
#if CUDA_VERSION >= 13000
  decltype(::cuMemcpyBatchAsync)* copy_batch = nullptr;  ///< Null in an older driver.
#endif
};

/// Makes a context the thread's own for a while. Meanwhile its calls do not spoil a graph that
/// another thread is capturing.
class InContext {
 public:
  InContext(const Driver& driver, CUcontext context);
  ~InContext();

  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

  const Status& status() const { return status_; }

 private:
  const Driver& driver_;
  const Status status_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace moonquake::cuda
