#include "engine/util/address_range.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace moonquake {
namespace {

TEST(RangeSet, AgreesWithABitForEachAddress) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 50; ++round) {
    ConservativeRangeSet set;
    std::vector<bool> bits(300);
    for (int step = 0; step < 60; ++step) {
      const AddressRange range{random() % 280, random() % 12};
      const auto first = bits.begin() + static_cast<int>(range.base);
      const auto last = first + static_cast<int>(range.length);
      ASSERT_EQ(set.overlaps(range), std::find(first, last, true) != last);
      if (step % 2 == 0) continue;
      ASSERT_EQ(set.add(range), std::find(first, last, false) != last);
      std::fill(first, last, true);
    }
  }
}

TEST(RangeSet, PastItsLimitMergesAdjacentRangesAndLosesNoAddress) {
  std::mt19937_64 random(2);
  ConservativeRangeSet set;
  std::vector<AddressRange> added(3 * ConservativeRangeSet::kMaxRanges);
  for (AddressRange& range : added) set.add(range = {random() >> 16, 1});
  EXPECT_EQ(set.ranges().size(), ConservativeRangeSet::kMaxRanges);
  EXPECT_TRUE(
      std::ranges::all_of(added, [&](const AddressRange& range) { return set.overlaps(range); }));
  EXPECT_FALSE(set.overlaps({1ULL << 50, 4096}));
}

}  // namespace
}  // namespace moonquake
