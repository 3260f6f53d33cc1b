#include "harness/workload/slot.h"

#include "harness/workload/random_range.h"
#include "harness/workload/slot_region.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace moonquake::harness {
namespace {

using enum Stamp::Kind;

constexpr std::size_t kCapacity = 5000;

Stamp payload(std::uint64_t number) { return {kPayload, 0, number}; }

TEST(Pattern, FindsAnyOneWrongBitAndNamesItsStamp) {
  const Pattern pattern(7, 3);
  Random random(1);
  std::vector<std::byte> memory(9000);
  for (int round = 0; round < 300; ++round) {
    const Stamp stamp{static_cast<Stamp::Kind>(round % 4), 2, random.below(1'000'000)};
    const std::size_t begin = random.below(100);
    const std::size_t end = random.between(begin + 16, memory.size());
    std::ranges::fill(memory, std::byte{0});
    pattern.fill(stamp, memory, begin, end);

    ASSERT_EQ(pattern.mismatch(stamp, memory, begin, end), end);
    ASSERT_EQ(pattern.identify(memory, begin + 7), stamp);
    ASSERT_EQ(std::count(memory.begin(), memory.begin() + begin, std::byte{0}), begin);
    ASSERT_EQ(std::count(memory.begin() + end, memory.end(), std::byte{0}), memory.size() - end);
    ASSERT_LT(Pattern(8, 3).mismatch(stamp, memory, begin, end), begin + 8);

    const std::size_t wrong = random.between(begin, end - 1);
    memory[wrong] ^= std::byte(1 << (round % 8));
    ASSERT_EQ(pattern.mismatch(stamp, memory, begin, end), wrong);
    ASSERT_EQ(pattern.identify(memory, wrong), std::nullopt);
  }
}

class SlotTest : public testing::Test, public Witness {
 protected:
  SlotTest() {
    history.add(*this);
    region.renew();
  }

  void damaged(const Damage& damage) override { damages.push_back(damage); }

  /// As a transport would, whether or not it has leave to.
  void land(Stamp stamp, std::size_t length) {
    context.pattern.fill(stamp, memory, Slot::kGuard, Slot::kGuard + length);
  }

  void complete(std::uint64_t number, std::size_t length) {
    slot.open(delivery, payload(number), length);
    land(payload(number), length);
    EXPECT_FALSE(slot.missing(delivery));
    slot.close(delivery, true);
  }

  Scenario scenario;
  History history{scenario, [] { return TimePoint(); }, TimePoint()};
  Memory access;
  SlotContext context{history, access, Pattern(1, 2)};
  std::vector<std::byte> memory{Slot::footprint(kCapacity)};
  Region region{context, 1, memory};
  Slot& slot = region.addSlot({.node = 1, .served = true}, 0, memory.size());
  Delivery delivery;
  std::vector<Damage> damages;
};

TEST_F(SlotTest, KnowsEveryByteThroughWritesOfAnyLength) {
  Random random(2);
  complete(1, kCapacity);
  for (std::uint64_t number = 2; number < 200; ++number) {
    complete(number, random.between(1, kCapacity));
  }
  slot.audit();
  EXPECT_TRUE(damages.empty());

  for (std::uint64_t number = 200; number < 300; ++number) {
    slot.wipe({kBlank, 1, number});
    complete(number, random.between(1, kCapacity));
    complete(number + 100, random.between(1, kCapacity));
    const std::size_t wrong = random.below(memory.size());
    memory[wrong] ^= std::byte{1};
    slot.audit();
    ASSERT_EQ(damages.size(), 1);
    EXPECT_EQ(damages[0].offset + Slot::kGuard, wrong);
    damages.clear();
  }
}

TEST_F(SlotTest, FindsALateWriteBeforeTheNextTaskCoversIt) {
  slot.open(delivery, payload(1), 1000);
  slot.close(delivery, false);
  complete(2, 1000);
  land(payload(1), 1000);
  complete(3, 1000);
  slot.audit();
  ASSERT_EQ(damages.size(), 1);
  EXPECT_EQ(damages[0].found, payload(1));
  EXPECT_EQ(damages[0].expected, payload(2));
}

TEST_F(SlotTest, LetsAFailedWriteLandWhereNothingHasBeenWrittenSince) {
  slot.open(delivery, payload(1), 3000);
  slot.close(delivery, false);
  land(payload(1), 1501);
  complete(2, 1000);
  context.pattern.fill(payload(1), memory, Slot::kGuard + 1000, Slot::kGuard + 3000);
  slot.audit();
  EXPECT_TRUE(damages.empty());
}

TEST_F(SlotTest, DoesNotLetAFailedWriteCarryWhatItsBufferHeldAfterwards) {
  for (const Stamp stamp : {Stamp{kScrub, 0, 1}, Stamp{kPoison, 0, 1}}) {
    slot.open(delivery, payload(1), 3000);
    slot.close(delivery, false);
    land(stamp, 3000);
    land(payload(1), 1003);
    slot.audit();
    ASSERT_EQ(damages.size(), 1);
    EXPECT_EQ(damages[0].found, stamp);
    region.renew();
    damages.clear();
  }
}

TEST_F(SlotTest, SeesAnOverrunAtTheEndOfItsTask) {
  slot.open(delivery, payload(1), 100);
  land(payload(1), 108);
  slot.close(delivery, true);
  ASSERT_EQ(damages.size(), 1);
  EXPECT_TRUE(damages[0].beside);
  EXPECT_EQ(damages[0].offset, 100);
}

TEST_F(SlotTest, TellsDataThatHasNotComeFromDataThatCameOnTop) {
  complete(1, 500);
  complete(2, 500);
  slot.open(delivery, payload(3), 500);
  EXPECT_FALSE(slot.missing(delivery).value().intruder);
  land(payload(1), 500);
  EXPECT_TRUE(slot.missing(delivery).value().intruder);
}

TEST_F(SlotTest, NamesTheOffsetThatMisplacedBytesWereMeantFor) {
  slot.open(delivery, payload(1), 2000);
  land(payload(1), 2000);
  std::memmove(slot.data() + 1024, slot.data(), 512);
  const Damage damage = slot.missing(delivery).value();
  EXPECT_EQ(damage.found, payload(1));
  EXPECT_EQ(damage.shift, 1024);
}

TEST_F(SlotTest, RemembersWhetherDataHadArrivedWhenItWasUnregistered) {
  for (const bool arrived : {true, false}) {
    slot.open(delivery, payload(1), 500);
    if (arrived) land(payload(1), 500);
    region.poison();
    region.renew();
    EXPECT_EQ(!slot.missing(delivery), arrived);
    slot.close(delivery, arrived);
  }
  slot.audit();
  EXPECT_TRUE(damages.empty());
}

TEST_F(SlotTest, WatchesUnregisteredMemoryAndTheRegistrationAfterIt) {
  complete(1, 500);
  region.poison();
  land(payload(1), 8);
  region.renew();
  land(payload(1), 8);
  region.audit();
  ASSERT_EQ(damages.size(), 2);
  EXPECT_EQ(damages[0].expected, (Stamp{kPoison, 1, 1}));
  EXPECT_EQ(damages[1].expected, (Stamp{kBlank, 1, 2}));
}

}  // namespace
}  // namespace moonquake::harness
