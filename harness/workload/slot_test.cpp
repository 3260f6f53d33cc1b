#include "harness/workload/slot.h"

#include "harness/workload/random_range.h"
#include "harness/workload/slot_region.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace moonquake::harness {
namespace {

using enum PatternTag::Kind;

constexpr std::size_t kCapacity = 5000;

PatternTag payload(std::uint64_t number) { return {kPayload, 0, number}; }

TEST(Pattern, FindsAnyOneWrongBitAndIdentifiesItsTag) {
  const DataPattern pattern(7, 3);
  Random random(1);
  std::vector<std::byte> memory(9000);
  for (int round = 0; round < 300; ++round) {
    const PatternTag tag{static_cast<PatternTag::Kind>(round % 4), 2, random.below(1'000'000)};
    const std::size_t begin = random.below(100);
    const std::size_t end = random.between(begin + 16, memory.size());
    std::ranges::fill(memory, std::byte{0});
    pattern.fill(tag, memory, begin, end);

    ASSERT_EQ(pattern.mismatch(tag, memory, begin, end), end);
    ASSERT_EQ(pattern.identify(memory, begin + 7), tag);
    ASSERT_EQ(std::count(memory.begin(), memory.begin() + begin, std::byte{0}), begin);
    ASSERT_EQ(std::count(memory.begin() + end, memory.end(), std::byte{0}), memory.size() - end);
    ASSERT_LT(DataPattern(8, 3).mismatch(tag, memory, begin, end), begin + 8);

    const std::size_t wrong = random.between(begin, end - 1);
    memory[wrong] ^= std::byte(1 << (round % 8));
    ASSERT_EQ(pattern.mismatch(tag, memory, begin, end), wrong);
    ASSERT_EQ(pattern.identify(memory, wrong), std::nullopt);
  }
}

class SlotTest : public testing::Test, public RunObserver {
 protected:
  SlotTest() {
    history.addObserver(*this);
    region.beginRegistration();
  }

  void onCorruption(const Corruption& corruption) override { corruptions.push_back(corruption); }

  /// Writes into the slot as a transport would, whether or not that is allowed.
  void land(PatternTag tag, std::size_t length) {
    context.pattern.fill(tag, memory, Slot::kGuard, Slot::kGuard + length);
  }

  void complete(std::uint64_t number, std::size_t length) {
    slot.open(delivery, payload(number), length);
    land(payload(number), length);
    EXPECT_FALSE(slot.missing(delivery));
    slot.close(delivery, true);
  }

  Scenario scenario;
  RunHistory history{scenario, [] { return TimePoint(); }, TimePoint()};
  SlotMemory slot_memory;
  SlotContext context{history, slot_memory, DataPattern(1, 2)};
  std::vector<std::byte> memory{Slot::bytesNeeded(kCapacity)};
  SlotRegion region{context, 1, memory};
  Slot& slot = region.addSlot({.node = 1, .on_target = true}, 0, memory.size());
  ExpectedSlotWrite delivery;
  std::vector<Corruption> corruptions;
};

TEST_F(SlotTest, KnowsEveryByteThroughWritesOfAnyLength) {
  Random random(2);
  complete(1, kCapacity);
  for (std::uint64_t number = 2; number < 200; ++number) {
    complete(number, random.between(1, kCapacity));
  }
  slot.verify();
  EXPECT_TRUE(corruptions.empty());

  for (std::uint64_t number = 200; number < 300; ++number) {
    slot.wipe({kFiller, 1, number});
    complete(number, random.between(1, kCapacity));
    complete(number + 100, random.between(1, kCapacity));
    const std::size_t wrong = random.below(memory.size());
    memory[wrong] ^= std::byte{1};
    slot.verify();
    ASSERT_EQ(corruptions.size(), 1);
    EXPECT_EQ(corruptions[0].offset + Slot::kGuard, wrong);
    corruptions.clear();
  }
}

TEST_F(SlotTest, FindsALateWriteBeforeTheNextTaskCoversIt) {
  slot.open(delivery, payload(1), 1000);
  slot.close(delivery, false);
  complete(2, 1000);
  land(payload(1), 1000);
  complete(3, 1000);
  slot.verify();
  ASSERT_EQ(corruptions.size(), 1);
  EXPECT_EQ(corruptions[0].found, payload(1));
  EXPECT_EQ(corruptions[0].expected, payload(2));
}

TEST_F(SlotTest, LetsAFailedWriteLandWhereNothingHasBeenWrittenSince) {
  slot.open(delivery, payload(1), 3000);
  slot.close(delivery, false);
  land(payload(1), 1501);
  complete(2, 1000);
  context.pattern.fill(payload(1), memory, Slot::kGuard + 1000, Slot::kGuard + 3000);
  slot.verify();
  EXPECT_TRUE(corruptions.empty());
}

TEST_F(SlotTest, DoesNotLetAFailedWriteCarryWhatItsBufferHeldAfterwards) {
  for (const PatternTag tag : {PatternTag{kScrub, 0, 1}, PatternTag{kPoison, 0, 1}}) {
    slot.open(delivery, payload(1), 3000);
    slot.close(delivery, false);
    land(tag, 3000);
    land(payload(1), 1003);
    slot.verify();
    ASSERT_EQ(corruptions.size(), 1);
    EXPECT_EQ(corruptions[0].found, tag);
    region.beginRegistration();
    corruptions.clear();
  }
}

TEST_F(SlotTest, SeesAnOverrunAtTheEndOfItsTask) {
  slot.open(delivery, payload(1), 100);
  land(payload(1), 108);
  slot.close(delivery, true);
  ASSERT_EQ(corruptions.size(), 1);
  EXPECT_TRUE(corruptions[0].adjacent);
  EXPECT_EQ(corruptions[0].offset, 100);
}

TEST_F(SlotTest, DistinguishesMissingDataFromOverwrittenData) {
  complete(1, 500);
  complete(2, 500);
  slot.open(delivery, payload(3), 500);
  EXPECT_FALSE(slot.missing(delivery).value().written_since_submit);
  land(payload(1), 500);
  EXPECT_TRUE(slot.missing(delivery).value().written_since_submit);
}

TEST_F(SlotTest, NamesTheOffsetThatMisplacedBytesWereMeantFor) {
  slot.open(delivery, payload(1), 2000);
  land(payload(1), 2000);
  std::memmove(slot.data() + 1024, slot.data(), 512);
  const Corruption corruption = slot.missing(delivery).value();
  EXPECT_EQ(corruption.found, payload(1));
  EXPECT_EQ(corruption.shift, 1024);
}

TEST_F(SlotTest, RemembersWhetherDataHadArrivedWhenItWasUnregistered) {
  for (const bool arrived : {true, false}) {
    slot.open(delivery, payload(1), 500);
    if (arrived) land(payload(1), 500);
    region.poison();
    region.beginRegistration();
    EXPECT_EQ(!slot.missing(delivery), arrived);
    slot.close(delivery, arrived);
  }
  slot.verify();
  EXPECT_TRUE(corruptions.empty());
}

TEST_F(SlotTest, WatchesUnregisteredMemoryAndTheRegistrationAfterIt) {
  complete(1, 500);
  region.poison();
  land(payload(1), 8);
  region.beginRegistration();
  land(payload(1), 8);
  region.verify();
  ASSERT_EQ(corruptions.size(), 2);
  EXPECT_EQ(corruptions[0].expected, (PatternTag{kPoison, 1, 1}));
  EXPECT_EQ(corruptions[1].expected, (PatternTag{kFiller, 1, 2}));
}

}  // namespace
}  // namespace moonquake::harness
