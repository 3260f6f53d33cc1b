#include "engine/transports/rdma/endpoint_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>
#include <random>
#include <string>

#include "engine/testing/manual_env.h"

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

/// The only rail to its peer, unless `has_other_rail` is set. A test sets its state directly.
struct FakeCacheEntry final : EndpointCache::Entry {
  FakeCacheEntry(Env& clock, EndpointCache& owner, std::string& grant_log, char letter)
      : env(clock), cache(owner), grants(grant_log), name(letter) {}

  bool ready() const { return has_slot && ready_at <= env.now(); }
  void close() {
    has_slot = false;
    cache.remove(*this);
  }
  void drain() {
    in_flight = false;
    cache.onDrained();
  }

  bool peerStarved() const override { return queued && !has_other_rail && !ready(); }
  bool idle() const override { return ready() && !in_flight && (evicting() || !queued); }
  TimePoint readySince() const override { return ready() ? ready_at : TimePoint::max(); }
  bool connectTimedOut(TimePoint now) const override {
    return !ready() && now - granted_at >= 20ms;
  }
  bool recentlyFailed() const override { return failed && !ready(); }
  void onSlotGranted(bool is_contended) override {
    EXPECT_FALSE(has_slot) << name;
    has_slot = true;
    contended = is_contended;
    granted_at = env.now();
    ready_at = granted_at + connect_time;
    grants += name;
  }
  void onEvictionCanceled() override { ++canceled_evictions; }
  void evict() override {
    EXPECT_TRUE(has_slot && !in_flight) << name;
    close();
  }
  void evictOnConnectTimeout() override {
    failed = true;
    ++connect_timeouts;
    evict();
  }

  Env& env;
  EndpointCache& cache;
  std::string& grants;
  const char name;
  Duration connect_time{0};
  bool queued = false;
  bool in_flight = false;
  bool has_other_rail = false;
  bool failed = false;
  bool has_slot = false;
  bool contended = false;
  int canceled_evictions = 0;
  int connect_timeouts = 0;
  TimePoint granted_at;
  TimePoint ready_at;
};

class EndpointCacheTest : public testing::Test {
 protected:
  void open(std::size_t capacity) {
    entries_.clear();
    grants_.clear();
    cache_.emplace(env_, env_, capacity);
  }

  /// Entries are named a, b, c and so on, in the order in which they are added.
  FakeCacheEntry& add() {
    return entries_.emplace_back(env_, *cache_, grants_, static_cast<char>('a' + entries_.size()));
  }
  FakeCacheEntry& addStarved(bool failed = false, Duration connect_time = 0ms) {
    FakeCacheEntry& entry = add();
    entry.queued = true;
    entry.failed = failed;
    entry.connect_time = connect_time;
    request(entry);
    return entry;
  }
  FakeCacheEntry& addIdle() {
    FakeCacheEntry& entry = addStarved();
    entry.queued = false;
    return entry;
  }
  FakeCacheEntry& addBusy() {
    FakeCacheEntry& entry = addStarved();
    entry.in_flight = true;
    return entry;
  }
  FakeCacheEntry& addSecondRail() {
    FakeCacheEntry& entry = add();
    entry.queued = entry.has_other_rail = true;
    return entry;
  }

  bool request(FakeCacheEntry& entry) {
    cache_->requestSlot(entry);
    env_.runPending();
    return entry.has_slot;
  }
  std::string namesIf(const auto& predicate) const {
    std::string names;
    for (const FakeCacheEntry& entry : entries_) {
      if (predicate(entry)) names += entry.name;
    }
    return names;
  }
  std::string holders() const {
    return namesIf([](const FakeCacheEntry& entry) { return entry.has_slot; });
  }
  std::string evicting() const {
    return namesIf([](const FakeCacheEntry& entry) { return entry.evicting(); });
  }

  test::ManualEnv env_;
  std::optional<EndpointCache> cache_;
  std::deque<FakeCacheEntry> entries_;
  std::string grants_;
};

TEST_F(EndpointCacheTest, GrantsFreeSlotsInsideTheCallAndOnlyOnce) {
  open(3);
  FakeCacheEntry& starved = add();
  starved.queued = true;
  cache_->requestSlot(starved);
  cache_->requestSlot(starved);
  cache_->requestSlot(addSecondRail());
  cache_->requestSlot(addSecondRail());
  EXPECT_EQ(grants_, "abc");
  EXPECT_FALSE(starved.contended);
  starved.close();
  EXPECT_TRUE(env_.nothingScheduled());
}

TEST_F(EndpointCacheTest, EvictsTheIdleEntryThatWasLeastRecentlyUsed) {
  open(4);
  addBusy();
  FakeCacheEntry& used = addIdle();
  addIdle();
  addIdle();
  cache_->onUsed(used, env_.now());
  addBusy();
  EXPECT_EQ(holders(), "abde");
  addBusy();
  EXPECT_EQ(holders(), "abef");
  FakeCacheEntry& last = add();
  last.queued = true;
  cache_->requestSlot(last);
  EXPECT_EQ(holders(), "aefg");
}

TEST_F(EndpointCacheTest, NeverEvictsAnEntryThatHasWorkInFlight) {
  open(1);
  FakeCacheEntry& busy = addBusy();
  addStarved();
  env_.advance(1s);
  EXPECT_EQ(holders(), "a");
  busy.drain();
  env_.runPending();
  EXPECT_EQ(holders(), "b");
  EXPECT_FALSE(busy.evicting());
}

TEST_F(EndpointCacheTest, AnEntryGetsTenMillisecondsFromWhenItIsReady) {
  open(1);
  const FakeCacheEntry& first = addStarved(false, 5ms);
  addStarved();
  env_.advance(15ms - 1ns);
  EXPECT_FALSE(first.evicting());
  env_.advance(1ns);
  EXPECT_TRUE(first.evicting());
  env_.advance(1ms);
  EXPECT_EQ(holders(), "b");
}

TEST_F(EndpointCacheTest, DrainsOneEntryForEachWaiterAndKeepsToItsChoice) {
  open(3);
  FakeCacheEntry& first = addBusy();
  addBusy();
  addBusy();
  env_.advance(10ms);
  addStarved();
  EXPECT_EQ(evicting(), "a");
  cache_->onUsed(first, env_.now());
  env_.advance(5ms);
  EXPECT_EQ(evicting(), "a");
  addStarved();
  EXPECT_EQ(evicting(), "ab");
  addStarved();
  EXPECT_EQ(evicting(), "abc");
}

TEST_F(EndpointCacheTest, CancelsAnEvictionThatNobodyNeedsAnyMore) {
  open(2);
  const FakeCacheEntry& first = addBusy();
  const FakeCacheEntry& second = addBusy();
  FakeCacheEntry& removed = addStarved();
  FakeCacheEntry& satisfied = addStarved();
  env_.advance(10ms);
  EXPECT_EQ(evicting(), "ab");
  removed.close();
  env_.runPending();
  EXPECT_EQ(evicting().size(), 1);
  satisfied.has_other_rail = true;
  env_.advance(1ms);
  EXPECT_EQ(evicting(), "");
  EXPECT_EQ(first.canceled_evictions, 1);
  EXPECT_EQ(second.canceled_evictions, 1);
  EXPECT_EQ(grants_, "ab");
  EXPECT_TRUE(env_.nothingScheduled());
}

TEST_F(EndpointCacheTest, AFreedSlotGoesToTheLongestWaiterWhichProbesIfOthersWait) {
  open(1);
  FakeCacheEntry& holder = addBusy();
  FakeCacheEntry& first = addStarved();
  addStarved();
  request(first);
  holder.close();
  EXPECT_FALSE(request(addSecondRail()));
  EXPECT_TRUE(first.contended);
  first.close();
  addStarved();
  EXPECT_EQ(grants_, "abc");
}

TEST_F(EndpointCacheTest, AnEntryThatDoesNotConnectLosesItsSlotOnlyToAStarvedPeer) {
  open(1);
  const FakeCacheEntry& dead = addStarved(false, 1h);
  env_.advance(1s);
  EXPECT_FALSE(request(addSecondRail()));
  addStarved();
  EXPECT_EQ(holders(), "c");
  EXPECT_EQ(dead.connect_timeouts, 1);
}

TEST_F(EndpointCacheTest, AConnectingEntryKeepsItsSlotForItsWholeConnectTimeout) {
  open(1);
  addStarved(/*failed=*/true, 1h);
  addStarved();
  env_.advance(20ms - 1ns);
  EXPECT_EQ(holders(), "a");
  env_.advance(1ns);
  EXPECT_EQ(holders(), "b");
}

TEST_F(EndpointCacheTest, FailedEntriesGetEveryOtherSlot) {
  open(1);
  addBusy();
  for (const bool failed : {true, true, true, true, false, false}) addStarved(failed);
  for (int i = 0; i < 6; ++i) {
    std::ranges::find_if(entries_, &FakeCacheEntry::has_slot)->close();
    env_.runPending();
  }
  EXPECT_EQ(grants_, "afbgcde");
}

TEST_F(EndpointCacheTest, AFailedEntryThatGotASlotUnopposedYieldsTheNextToAHealthyOne) {
  open(1);
  FakeCacheEntry& holder = addBusy();
  FakeCacheEntry& failed = addStarved(/*failed=*/true);
  holder.close();
  env_.runPending();
  addStarved(/*failed=*/true);
  addStarved();
  failed.close();
  env_.runPending();
  EXPECT_EQ(grants_, "abd");
}

TEST_F(EndpointCacheTest, ASlotThatIsTakenFromAFailedEntryGoesToAHealthyOne) {
  open(3);
  addStarved(/*failed=*/true, 1h);
  addStarved(/*failed=*/true, 1h);
  addStarved(/*failed=*/true, 1h);
  addBusy();  // It takes a slot, so a failed entry would be next.
  addStarved(/*failed=*/true, 1h);
  addBusy();
  EXPECT_EQ(grants_, "abcdf");
}

TEST_F(EndpointCacheTest, OnlyOneFailedEntryAtATimeKeepsAHealthyOneWaiting) {
  open(2);
  const FakeCacheEntry& first = addStarved(/*failed=*/true, 1h);
  const FakeCacheEntry& second = addStarved(/*failed=*/true, 1h);
  addStarved(/*failed=*/true, 1h);
  EXPECT_EQ(holders(), "ab");
  addBusy();
  EXPECT_EQ(holders(), "ad");
  addStarved();
  EXPECT_EQ(holders(), "ad");
  EXPECT_EQ(first.connect_timeouts + second.connect_timeouts, 0);
}

TEST_F(EndpointCacheTest, ASecondRailEvictsOnlyAnEntryThatWasUnusedForAHundredMilliseconds) {
  open(1);
  FakeCacheEntry& holder = addIdle();
  FakeCacheEntry& rail = addSecondRail();
  env_.advance(50ms);
  EXPECT_FALSE(request(rail));
  cache_->onUsed(holder, env_.now());
  env_.advance(100ms - 1ns);
  EXPECT_FALSE(request(rail));
  env_.advance(1ns);
  EXPECT_FALSE(rail.has_slot);
  EXPECT_TRUE(request(rail));
}

TEST_F(EndpointCacheTest, ASecondRailMakesNoEntryDrain) {
  open(1);
  addBusy();
  env_.advance(1s);
  EXPECT_FALSE(request(addSecondRail()));
  EXPECT_EQ(evicting(), "");
  EXPECT_TRUE(env_.nothingScheduled());
}

TEST_F(EndpointCacheTest, TheLastSlotIsKeptForTheSecondRailThatAskedFirst) {
  open(2);
  FakeCacheEntry& holder = addBusy();
  FakeCacheEntry& dead = addSecondRail();
  FakeCacheEntry& first = addSecondRail();
  FakeCacheEntry& second = addSecondRail();
  request(dead);
  for (int i = 0; i < 5; ++i) {
    request(first);
    env_.advance(EndpointCache::kRequestInterval / 2);
    request(second);
    env_.advance(EndpointCache::kRequestInterval / 2);
  }
  dead.close();
  EXPECT_FALSE(request(dead));
  EXPECT_FALSE(request(second));
  holder.close();
  EXPECT_TRUE(request(second));
  EXPECT_FALSE(request(dead));
  EXPECT_TRUE(request(first));
  first.close();
  EXPECT_TRUE(request(dead));
}

TEST_F(EndpointCacheTest, TheLastSlotIsNotKeptForARailThatHasStoppedAsking) {
  open(1);
  FakeCacheEntry& holder = addBusy();
  request(addSecondRail());
  holder.close();
  FakeCacheEntry& rail = addSecondRail();
  env_.advance(2 * EndpointCache::kRequestInterval);
  EXPECT_FALSE(request(rail));
  env_.advance(1ns);
  EXPECT_TRUE(request(rail));
}

// Each peer has bursts of work, a quarter of the peers are dead, and connections break at random.
TEST_F(EndpointCacheTest, NeverExceedsItsCapacityAndStarvesNobody) {
  for (int seed = 1; seed <= 20; ++seed) {
    std::mt19937_64 random(seed);
    const std::size_t capacity = 1 + random() % 4;
    const int peers = 5 + random() % 6;
    open(capacity);
    for (int i = 0; i < peers; ++i) add().connect_time = random() % 4 == 0 ? 1h : 1ms;
    // Every other slot goes to the waiter's kind, and no holder keeps one for over 25 ms.
    const Duration longest_wait = 2 * peers * 25ms;
    std::deque<TimePoint> waiting_since(peers, env_.now());

    for (int step = 0; step < 1500; ++step) {
      for (int i = 0; i < peers; ++i) {
        FakeCacheEntry& entry = entries_[i];
        if (!entry.queued || entry.has_slot) waiting_since[i] = env_.now();
        if (entry.in_flight) entry.drain();
        if (entry.has_slot && random() % 200 == 0) entry.close();
        if (entry.ready() && entry.queued && !entry.evicting()) {
          entry.in_flight = true;
          entry.queued = seed % 2 == 0 || random() % 20 != 0;
          cache_->onUsed(entry, env_.now());
        }
        entry.queued = entry.queued || random() % 50 == 0;
        if (entry.queued && !entry.has_slot) cache_->requestSlot(entry);
        ASSERT_LE(env_.now() - waiting_since[i], longest_wait) << "seed " << seed;
      }
      env_.advance(1ms);
      ASSERT_LE(holders().size(), capacity) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace moonquake::rdma
