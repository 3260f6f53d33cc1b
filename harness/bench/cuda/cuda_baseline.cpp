// The GPU baseline: copies between two buffers of one GPU, through the driver API. cudaMemcpy
// between device buffers is asynchronous too, so this measures a loop of cudaMemcpy as well as one
// of cudaMemcpyAsync.
#include <moonquake/internal/cuda.h>

#include "engine/platform/gpu/driver/driver_api.h"
#include "harness/bench/baseline.h"
#include "harness/bench/bench_case.h"

namespace moonquake::bench {
namespace {

/// The result calls `release` when it is destroyed.
std::shared_ptr<void> scopeGuard(Closure release) {
  return {nullptr, [release = std::move(release)](void*) { release(); }};
}

}  // namespace

PerfStats measureCudaCopies(const BenchCase& bench_case, Duration time) {
  const cuda::DriverApi* driver = nullptr;
  throwIfError<CaseSkipped>(cuda::DriverApi::load(driver), "no GPU");
  const auto check = [driver](const char* call, CUresult result) {
    if (result != CUDA_SUCCESS) throwIfError(driver->check(call, result), "the baseline");
  };
  CUdevice device = 0;
  CUcontext context = nullptr;
  throwIfError<CaseSkipped>(driver->check("cuDeviceGet", driver->cuDeviceGet(&device, 0)),
                            "no GPU");
  check("cuDevicePrimaryCtxRetain", driver->cuDevicePrimaryCtxRetain(&context, device));
  const auto context_guard = scopeGuard([&] { driver->cuDevicePrimaryCtxRelease(device); });
  const cuda::ScopedContext scoped_context(*driver, context);
  throwIfError(scoped_context.status(), "the baseline");

  CUdeviceptr source = 0;
  CUdeviceptr destination = 0;
  CUstream stream = nullptr;
  const auto cleanup_guard = scopeGuard([&] {
    if (stream != nullptr) driver->cuStreamDestroy(stream);
    if (source != 0) driver->cuMemFree(source);
    if (destination != 0) driver->cuMemFree(destination);
  });
  check("cuMemAlloc", driver->cuMemAlloc(&source, bench_case.layout().bytes()));
  check("cuMemAlloc", driver->cuMemAlloc(&destination, bench_case.layout().bytes()));
  check("cuStreamCreate", driver->cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));

  const auto copy = [&](std::uint64_t from, std::uint64_t to) {
    check("cuMemcpyAsync",
          driver->cuMemcpyAsync(destination + to, source + from, bench_case.size, stream));
  };
  return timeTransfers(bench_case, time, copy,
                       [&] { check("cuStreamSynchronize", driver->cuStreamSynchronize(stream)); });
}

}  // namespace moonquake::bench
