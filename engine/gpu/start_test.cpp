// What an engine costs a process that has NVIDIA's driver, and gives it no device memory.
#include <dlfcn.h>
#include <moonquake/cuda.h>

#include <cstdio>
#include <cstdlib>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {
namespace {

void moveHostMemory() {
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

void moveAtEachStage() {
  moveHostMemory();
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  moveHostMemory();
  reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0);
  moveHostMemory();
  std::_Exit(0);
}

TEST(RealGpu, HostMemoryLoadsNoDriverStartsNoCudaAndMakesNoContext) {
  // The child is this program run anew, which comes this way too.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  if (!testing::internal::InDeathTestChild()) {
    Cuda::Device description;
    const Status status = Cuda::system()->describe(0, description);
    if (!status.ok()) GTEST_SKIP() << "it needs a GPU: " << status.message();
  }
  EXPECT_EXIT(moveAtEachStage(), testing::ExitedWithCode(0), R"(^\[not started\]\[no context\]$)");
}

}  // namespace
}  // namespace moonquake::test
