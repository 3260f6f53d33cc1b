#include "bindings/common/engine_adapter.h"

#include <gtest/gtest.h>
#include <moonquake/internal/soft_cuda.h>
#include <sys/mman.h>
#include <unistd.h>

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

TEST(WritableMappings, TheQueryAndTheSnapshotSpanMappingsAndStopAtReadOnlyOnes) {
  const auto page = static_cast<std::uint64_t>(getpagesize());
  auto* const memory = static_cast<std::byte*>(
      mmap(nullptr, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(madvise(memory + page, page, MADV_DONTFORK), 0);  // This splits the mapping.
  ASSERT_EQ(mprotect(memory + 2 * page, page, PROT_READ), 0);
  const auto base = reinterpret_cast<std::uint64_t>(memory);
  for (const auto prepare : {&WritableMappings::open, &WritableMappings::read}) {
    WritableMappings mappings;
    ASSERT_OK((mappings.*prepare)());
    EXPECT_TRUE(mappings.contains({base, 2 * page}));
    EXPECT_FALSE(mappings.contains({base, 2 * page + 1}));
    EXPECT_FALSE(mappings.contains({base, 4 * page}));
    EXPECT_FALSE(mappings.contains({base + 2 * page, 1}));
    EXPECT_TRUE(mappings.contains({base + 3 * page, page}));
  }
  munmap(memory, 4 * page);
}

}  // namespace
}  // namespace moonquake::bindings
