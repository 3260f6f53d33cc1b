#include "engine/platform/gpu/driver/driver_stream.h"

#include <vector>

namespace moonquake::cuda {
namespace {

class DriverStream final : public CudaStream {
 public:
  DriverStream(const Driver& driver, CUcontext context, CUstream stream)
      : driver_(driver), context_(context), stream_(stream) {}

  ~DriverStream() override {
    const InContext in(driver_, context_);
    if (!in.status().ok()) return;
    driver_.cuStreamSynchronize(stream_);
    driver_.cuStreamDestroy(stream_);
  }

  Status copy(std::span<const CudaCopy> copies) override {
    const InContext in(driver_, context_);
    if (!in.status().ok()) return in.status();
#if CUDA_VERSION >= 13000
    if (copies.size() > 1 && driver_.copy_batch != nullptr) return copyBatch(copies);
#endif
    for (const CudaCopy& copy : copies) {
      const CUresult result = driver_.cuMemcpyAsync(copy.to, copy.from, copy.length, stream_);
      if (result != CUDA_SUCCESS) return driver_.check("cuMemcpyAsync", result);
    }
    return {};
  }

  Status synchronize() override {
    const InContext in(driver_, context_);
    if (!in.status().ok()) return in.status();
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
                         driver_.copy_batch(to.data(), from.data(), lengths.data(), copies.size(),
                                            &attributes, &applies_from, 1, stream_));
  }
#endif

  const Driver& driver_;
  CUcontext context_;
  CUstream stream_;
};

}  // namespace

Status makeDriverStream(const Driver& driver, CUcontext context,
                        std::unique_ptr<CudaStream>& stream) {
  // Some copies run as kernels, which should not queue behind the program's. CUDA clamps this.
  constexpr int kHighestPriority = -100;
  CUstream made = nullptr;
  const CUresult result =
      driver.cuStreamCreateWithPriority(&made, CU_STREAM_NON_BLOCKING, kHighestPriority);
  if (result == CUDA_SUCCESS) stream = std::make_unique<DriverStream>(driver, context, made);
  return driver.check("cuStreamCreateWithPriority", result);
}

}  // namespace moonquake::cuda
