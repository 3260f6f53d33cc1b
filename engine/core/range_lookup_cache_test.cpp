#include "engine/core/range_lookup_cache.h"

#include <random>

#include "engine/testing/engine_fixture.h"

namespace moonquake::test {
namespace {

TEST(RangeHints, ChangesNoResult) {
  std::mt19937_64 random(1);
  std::map<std::uint64_t, std::uint64_t> lengths;
  RangeLookupCache<decltype(lengths)> cache;
  const auto identity = [](std::uint64_t length) { return length; };
  int found = 0;
  for (int i = 0; i < 50'000; ++i) {
    const AddressRange range{random() % 500'000, 1 + random() % 2000};
    const auto entry = firstOverlap(lengths, range, identity);
    ASSERT_EQ(cache.find(lengths, range, identity), entry == lengths.end() ? nullptr : &*entry)
        << i;
    if (entry == lengths.end()) {
      lengths.emplace(range.base, range.length);
    } else if (++found % 50 == 0) {
      cache.clear();
      lengths.erase(entry);
    }
  }
  EXPECT_GT(lengths.size(), 200);
}

TEST_F(FakeTransportEngineTest, AmongManyBuffersOneThatIsReplacedIsFoundAsItIsNow) {
  start();
  std::vector<char> many(1000);
  for (std::size_t at = 0; at < many.size(); at += 10) {
    ASSERT_OK(engine->registerLocalMemory(&many[at], 10));
  }
  Request request = write(10);
  request.source = &many[500];
  EXPECT_OK(engine->transferSync({request}));
  ASSERT_OK(engine->unregisterLocalMemory(&many[500], 10));
  EXPECT_NE(engine->transferSync({request}).message().find("not registered"), std::string::npos);
  ASSERT_OK(engine->registerLocalMemory(&many[500], 9));
  EXPECT_NE(engine->transferSync({request}).message().find("past the end"), std::string::npos);
}

}  // namespace
}  // namespace moonquake::test
