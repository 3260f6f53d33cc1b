#include "engine/transports/rdma/rkey_cache.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "engine/testing/manual_env.h"

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

class RkeyCacheTest : public testing::Test {
 protected:
  using Regions = std::vector<std::uint64_t>;

  /// Replies for a peer with two NICs, of which the second may lack the buffer.
  void reply(std::uint64_t region, std::uint32_t rkey, bool on_both_nics = true) {
    const NicRkeys keys{4096, {rkey}};
    cache_.store(region, {.base = 0, .nics = {keys, on_both_nics ? keys : NicRkeys()}});
  }
  /// Returns the first NIC's rkey, or 0 if there is none yet.
  std::uint32_t rkey(std::uint64_t region) {
    const RkeyRequest::Reply* keys = cache_.find(region);
    return keys == nullptr ? 0 : keys->nics[0].rkeys[0];
  }

  test::ManualEnv env_;
  Regions requested_;
  RkeyCache cache_{env_, [this](std::uint64_t region) { requested_.push_back(region); }};
};

TEST_F(RkeyCacheTest, AsksOnceForEachRegionAndKeepsTheReply) {
  EXPECT_EQ(rkey(1), 0);
  EXPECT_EQ(rkey(1), 0);
  EXPECT_EQ(rkey(2), 0);
  reply(1, 11);
  env_.advance(1h);
  EXPECT_EQ(rkey(1), 11);
  EXPECT_EQ(rkey(2), 0);
  EXPECT_EQ(requested_, (Regions{1, 2}));
}

TEST_F(RkeyCacheTest, KeysThatLackANicStayInUseWhileTheyAreRefreshed) {
  reply(1, 11, /*on_both_nics=*/false);
  env_.advance(250ms - 1ns);
  EXPECT_EQ(rkey(1), 11);
  EXPECT_EQ(requested_, Regions{});
  env_.advance(1ns);
  EXPECT_EQ(rkey(1), 11);
  EXPECT_EQ(requested_, Regions{1});
  env_.advance(1h);
  EXPECT_EQ(rkey(1), 11);
  EXPECT_EQ(requested_, Regions{1});
}

TEST_F(RkeyCacheTest, CompleteKeysEndTheRefreshing) {
  reply(1, 11, /*on_both_nics=*/false);
  reply(1, 12);
  env_.advance(1h);
  EXPECT_EQ(rkey(1), 12);
  EXPECT_EQ(requested_, Regions{});
}

TEST_F(RkeyCacheTest, InvalidatingARegionLeavesTheOthers) {
  reply(1, 11);
  reply(2, 22);
  cache_.invalidate(1);
  EXPECT_EQ(rkey(1), 0);
  EXPECT_EQ(rkey(2), 22);
  EXPECT_EQ(requested_, Regions{1});
}

TEST_F(RkeyCacheTest, ARequestInFlightSurvivesInvalidateAllButNotClear) {
  reply(1, 11);
  rkey(2);
  cache_.invalidateAll();
  EXPECT_EQ(rkey(1), 0);
  rkey(2);
  EXPECT_EQ(requested_, (Regions{2, 1}));
  cache_.clear();
  rkey(2);
  EXPECT_EQ(requested_, (Regions{2, 1, 2}));
}

}  // namespace
}  // namespace moonquake::rdma
