#include <algorithm>
#include <array>

#include "engine/platform/gpu/driver/driver_api.h"
#include "harness/gpu/pattern_filler.h"
#include "harness/gpu/pattern_range.h"

// This embeds the fat binary that nvcc has compiled from pattern.cu.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".globl kMoonquakeKernels\n"
    ".hidden kMoonquakeKernels\n"
    "kMoonquakeKernels:\n"
    ".incbin \"" MOONQUAKE_FATBIN
    "\"\n"
    ".popsection\n");
extern "C" const unsigned char kMoonquakeKernels[];

namespace moonquake::gpu {
namespace {

class KernelPatternFiller final : public PatternFiller {
 public:
  KernelPatternFiller(Cuda& cuda, BlockingCopier& copier) : cuda_(cuda), copier_(copier) {
    throwIfError(cuda::DriverApi::load(driver_));
    check("cuDeviceGet", driver_->cuDeviceGet(&device_, 0));
    check("cuDevicePrimaryCtxRetain", driver_->cuDevicePrimaryCtxRetain(&context_, device_));
    const cuda::ScopedContext scope(*driver_, context_);
    throwIfError(scope.status());
    check("cuModuleLoadData", driver_->cuModuleLoadData(&module_, kMoonquakeKernels));
    check("cuModuleGetFunction",
          driver_->cuModuleGetFunction(&fill_kernel_, module_, "fillPattern"));
    check("cuModuleGetFunction",
          driver_->cuModuleGetFunction(&check_kernel_, module_, "checkPattern"));
    throwIfError(cuda_.allocate(0, sizeof(std::uint64_t), device_result_));
  }

  ~KernelPatternFiller() override {
    cuda_.free(0, device_result_);
    if (const cuda::ScopedContext scope(*driver_, context_); scope.status().ok()) {
      driver_->cuModuleUnload(module_);
    }
    driver_->cuDevicePrimaryCtxRelease(device_);
  }

  void fill(const harness::DataPattern& pattern, harness::PatternTag tag, std::uint64_t memory,
            std::size_t begin, std::size_t end) override {
    PatternRange range = makeRange(pattern, tag, memory, begin, end);
    launch(fill_kernel_, range, std::array<void*, 1>{&range}.data());
  }

  std::size_t mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                       std::uint64_t memory, std::size_t begin, std::size_t end) override {
    PatternRange range = makeRange(pattern, tag, memory, begin, end);
    std::uint64_t first_mismatch = end;
    copier_.write(device_result_, &first_mismatch, sizeof first_mismatch);
    launch(check_kernel_, range, std::array<void*, 2>{&range, &device_result_}.data());
    copier_.read(&first_mismatch, device_result_, sizeof first_mismatch);
    return first_mismatch;
  }

 private:
  static PatternRange makeRange(const harness::DataPattern& pattern, harness::PatternTag tag,
                                std::uint64_t memory, std::size_t begin, std::size_t end) {
    return {reinterpret_cast<std::uint8_t*>(memory), begin, end, pattern.firstWord(tag),
            harness::DataPattern::kWordStep};
  }

  void check(std::string_view call, CUresult result) const {
    throwIfError(driver_->check(call, result));
  }

  void launch(CUfunction kernel, const PatternRange& range, void** arguments) const {
    constexpr unsigned kThreads = 256;
    constexpr std::uint64_t kMaxBlocks = 1024;
    const auto blocks = static_cast<unsigned>(
        std::min((range.endIndex() - range.firstIndex()) / kThreads + 1, kMaxBlocks));
    const cuda::ScopedContext scope(*driver_, context_);
    throwIfError(scope.status());
    check("cuLaunchKernel", driver_->cuLaunchKernel(kernel, blocks, 1, 1, kThreads, 1, 1, 0,
                                                    nullptr, arguments, nullptr));
    check("cuStreamSynchronize", driver_->cuStreamSynchronize(nullptr));
  }

  Cuda& cuda_;
  BlockingCopier& copier_;
  const cuda::DriverApi* driver_ = nullptr;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction fill_kernel_ = nullptr;
  CUfunction check_kernel_ = nullptr;
  /// The device word in which the check kernel reports the first mismatch.
  std::uint64_t device_result_ = 0;
};

}  // namespace

std::unique_ptr<PatternFiller> makeKernelFiller(Cuda& cuda, BlockingCopier& copier) {
  return std::make_unique<KernelPatternFiller>(cuda, copier);
}

}  // namespace moonquake::gpu
