#include "bindings/common/engine_adapter.h"

#include <gtest/gtest.h>
#include <moonquake/internal/soft_cuda.h>

#include "bindings/common/writable_mappings.h"
#include "engine/testing/expect.h"

namespace moonquake::bindings {
namespace {

TEST(EngineAdapter, RegistersAGpusMemoryAlthoughTheProcessCannotTouchIt) {
  const auto cuda = SoftCuda::create();
  AddressRange memory{.length = 1 << 20};
  ASSERT_OK(cuda->allocate(0, memory.length, memory.base));
  WritableMappings mappings;
  ASSERT_OK(mappings.read());
  ASSERT_FALSE(mappings.contains(memory));

  std::unique_ptr<EngineAdapter> adapter;
  ASSERT_OK(EngineAdapter::start(std::make_shared<Config>(), {.cuda = cuda}, adapter));
  EXPECT_OK(adapter->registerBuffers({&memory, 1}, {}));
  EXPECT_OK(adapter->unregisterBuffers({&memory.base, 1}));
  EXPECT_OK(cuda->free(0, memory.base));
  EXPECT_TRUE(test::failsWith(adapter->registerBuffers({&memory, 1}, {}), "cannot write to"));
}

}  // namespace
}  // namespace moonquake::bindings
