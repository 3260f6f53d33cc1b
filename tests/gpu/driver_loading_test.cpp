// Tests of how an engine loads NVIDIA's driver. Each runs in a process of its own.
#include <dlfcn.h>
#include <moonquake/internal/cuda.h>

#include <cstdio>
#include <cstdlib>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {
namespace {

void transferHostMemory() {
  std::string memory(200, 1);
  TransferEngine engine(makeConfig({{"log_level", "off"}}));
  const Request copy{Request::WRITE, memory.data(), 0, addressOf(&memory[100]), 100};
  if (!engine.registerLocalMemory(memory.data(), 200).ok() || !engine.transferSync({copy}).ok()) {
    std::_Exit(1);
  }
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver == nullptr) return;
  const auto state =
      reinterpret_cast<int (*)(int, unsigned*, int*)>(dlsym(driver, "cuDevicePrimaryCtxGetState"));
  unsigned flags = 0;
  int active = 0;
  const int result = state(0, &flags, &active);
  std::fprintf(stderr, "[%s]",
               result != 0   ? "not started"
               : active != 0 ? "context"
                             : "no context");
}

void transferInEachDriverState() {
  transferHostMemory();
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  transferHostMemory();
  reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0);
  transferHostMemory();
  std::_Exit(0);
}

TEST(RealGpu, HostMemoryLoadsNoDriverStartsNoCudaAndMakesNoContext) {
  // The death test's child runs this program from the start, and so also gets here.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  if (!testing::internal::InDeathTestChild()) {
    Cuda::Device description;
    const Status status = Cuda::system()->describe(0, description);
    if (!status.ok()) GTEST_SKIP() << "it needs a GPU: " << status.message();
  }
  EXPECT_EXIT(transferInEachDriverState(), testing::ExitedWithCode(0),
              R"(^\[not started\]\[no context\]$)");
}

[[maybe_unused]] void registerWith(const char* driver) {
  if (dlopen(driver, RTLD_NOW) == nullptr) std::_Exit(1);
  std::string memory(100, 1);
  TransferEngine engine(makeConfig({{"log_level", "off"}}));
  std::fputs(engine.registerLocalMemory(memory.data(), 100).message().c_str(), stderr);
  std::_Exit(0);
}

TEST(OldDriver, DeviceMemoryIsRefusedAndNotTakenForTheHosts) {
#ifdef MOONQUAKE_OLD_DRIVER
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(registerWith(MOONQUAKE_OLD_DRIVER), testing::ExitedWithCode(0),
              "cuda:0: the CUDA driver lacks .* CUDA 12 or later");
#else
  GTEST_SKIP() << "this build has no CUDA";
#endif
}

}  // namespace
}  // namespace moonquake::test
