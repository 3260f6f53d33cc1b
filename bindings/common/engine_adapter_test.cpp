#include "bindings/common/engine_adapter.h"

#include <gtest/gtest.h>
#include <moonquake/internal/soft_cuda.h>

#include "bindings/common/writable_mappings.h"
#include "engine/testing/expect.h"

namespace moonquake::bindings {
namespace {

TEST(Node, RegistersAGpusMemoryAlthoughTheProcessCannotTouchIt) {
  const auto cuda = SoftCuda::create();
  Range memory{.length = 1 << 20};
  ASSERT_OK(cuda->allocate(0, memory.length, memory.base));
  Mappings mappings;
  ASSERT_OK(mappings.read());
  ASSERT_FALSE(mappings.cover(memory));

  std::unique_ptr<Node> node;
  ASSERT_OK(Node::start(std::make_shared<Config>(), {.cuda = cuda}, node));
  EXPECT_OK(node->registerBuffers({&memory, 1}, {}));
  EXPECT_OK(node->unregisterBuffers({&memory.base, 1}));
  EXPECT_OK(cuda->free(0, memory.base));
  EXPECT_TRUE(test::failsWith(node->registerBuffers({&memory, 1}, {}), "cannot write to"));
}

}  // namespace
}  // namespace moonquake::bindings
