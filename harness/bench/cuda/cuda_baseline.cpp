// Copies between two buffers of one GPU, straight on the driver. Between device buffers cudaMemcpy
// does not wait either, so this stands for a loop of it as well as of cudaMemcpyAsync.
#include <moonquake/internal/cuda.h>

#include "engine/platform/gpu/driver/driver_api.h"
#include "harness/bench/baseline.h"
#include "harness/bench/case_errors.h"

namespace moonquake::bench {
namespace {

/// Calls `release` when the scope ends.
std::shared_ptr<void> atExit(Closure release) {
  return {nullptr, [release = std::move(release)](void*) { release(); }};
}

}  // namespace

Figures measureCudaCopies(const Case& what, Duration time) {
  const cuda::Driver* driver = nullptr;
  insist<Skip>(cuda::Driver::start(driver), "no GPU");
  const auto check = [driver](const char* call, CUresult result) {
    if (result != CUDA_SUCCESS) insist(driver->check(call, result), "the baseline");
  };
  CUdevice device = 0;
  CUcontext context = nullptr;
  insist<Skip>(driver->check("cuDeviceGet", driver->cuDeviceGet(&device, 0)), "no GPU");
  check("cuDevicePrimaryCtxRetain", driver->cuDevicePrimaryCtxRetain(&context, device));
  const auto retained = atExit([&] { driver->cuDevicePrimaryCtxRelease(device); });
  const cuda::InContext in(*driver, context);
  insist(in.status(), "the baseline");

  CUdeviceptr source = 0;
  CUdeviceptr destination = 0;
  CUstream stream = nullptr;
  const auto made = atExit([&] {
    if (stream != nullptr) driver->cuStreamDestroy(stream);
    if (source != 0) driver->cuMemFree(source);
    if (destination != 0) driver->cuMemFree(destination);
  });
  check("cuMemAlloc", driver->cuMemAlloc(&source, what.layout().bytes()));
  check("cuMemAlloc", driver->cuMemAlloc(&destination, what.layout().bytes()));
  check("cuStreamCreate", driver->cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));

  const auto copy = [&](std::uint64_t from, std::uint64_t to) {
    check("cuMemcpyAsync",
          driver->cuMemcpyAsync(destination + to, source + from, what.size, stream));
  };
  return timeMoves(what, time, copy,
                   [&] { check("cuStreamSynchronize", driver->cuStreamSynchronize(stream)); });
}

}  // namespace moonquake::bench
