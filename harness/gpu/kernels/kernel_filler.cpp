#include <algorithm>
#include <array>

#include "engine/platform/gpu/driver/driver_api.h"
#include "harness/gpu/pattern_filler.h"
#include "harness/gpu/pattern_range.h"

// What nvcc has made of pattern.cu.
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

class KernelPainter final : public Painter {
 public:
  KernelPainter(Cuda& cuda, Copier& copier) : cuda_(cuda), copier_(copier) {
    insist(cuda::Driver::start(driver_));
    check("cuDeviceGet", driver_->cuDeviceGet(&device_, 0));
    check("cuDevicePrimaryCtxRetain", driver_->cuDevicePrimaryCtxRetain(&context_, device_));
    const cuda::InContext in(*driver_, context_);
    insist(in.status());
    check("cuModuleLoadData", driver_->cuModuleLoadData(&module_, kMoonquakeKernels));
    check("cuModuleGetFunction", driver_->cuModuleGetFunction(&fill_, module_, "fillPattern"));
    check("cuModuleGetFunction", driver_->cuModuleGetFunction(&check_, module_, "checkPattern"));
    insist(cuda_.allocate(0, sizeof(std::uint64_t), wrong_));
  }

  ~KernelPainter() override {
    cuda_.free(0, wrong_);
    if (const cuda::InContext in(*driver_, context_); in.status().ok()) {
      driver_->cuModuleUnload(module_);
    }
    driver_->cuDevicePrimaryCtxRelease(device_);
  }

  void fill(const harness::Pattern& pattern, harness::Stamp stamp, std::uint64_t memory,
            std::size_t begin, std::size_t end) override {
    Stretch stretch = stretchOf(pattern, stamp, memory, begin, end);
    launch(fill_, stretch, std::array<void*, 1>{&stretch}.data());
  }

  std::size_t mismatch(const harness::Pattern& pattern, harness::Stamp stamp, std::uint64_t memory,
                       std::size_t begin, std::size_t end) override {
    Stretch stretch = stretchOf(pattern, stamp, memory, begin, end);
    std::uint64_t wrong = end;
    copier_.write(wrong_, &wrong, sizeof wrong);
    launch(check_, stretch, std::array<void*, 2>{&stretch, &wrong_}.data());
    copier_.read(&wrong, wrong_, sizeof wrong);
    return wrong;
  }

 private:
  static Stretch stretchOf(const harness::Pattern& pattern, harness::Stamp stamp,
                           std::uint64_t memory, std::size_t begin, std::size_t end) {
    return {reinterpret_cast<std::uint8_t*>(memory), begin, end, pattern.firstWord(stamp),
            harness::Pattern::kWordStep};
  }

  void check(std::string_view call, CUresult result) const { insist(driver_->check(call, result)); }

  void launch(CUfunction kernel, const Stretch& stretch, void** arguments) const {
    constexpr unsigned kThreads = 256;
    constexpr std::uint64_t kMaxBlocks = 1024;
    const auto blocks = static_cast<unsigned>(
        std::min((stretch.endIndex() - stretch.firstIndex()) / kThreads + 1, kMaxBlocks));
    const cuda::InContext in(*driver_, context_);
    insist(in.status());
    check("cuLaunchKernel", driver_->cuLaunchKernel(kernel, blocks, 1, 1, kThreads, 1, 1, 0,
                                                    nullptr, arguments, nullptr));
    check("cuStreamSynchronize", driver_->cuStreamSynchronize(nullptr));
  }

  Cuda& cuda_;
  Copier& copier_;
  const cuda::Driver* driver_ = nullptr;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction fill_ = nullptr;
  CUfunction check_ = nullptr;
  std::uint64_t wrong_ = 0;  ///< A word on the device.
};

}  // namespace

std::unique_ptr<Painter> makeKernelPainter(Cuda& cuda, Copier& copier) {
  return std::make_unique<KernelPainter>(cuda, copier);
}

}  // namespace moonquake::gpu
