#include "engine/transports/rdma/nic_affinity.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <random>
#include <set>
#include <utility>
#include <vector>

namespace moonquake::rdma {
namespace {

using NicPairs = std::vector<std::pair<std::size_t, std::size_t>>;

struct RailEnds {
  std::size_t localNic() const { return local; }
  std::size_t connectedRemoteNic() const { return remote; }
  bool isCross() const { return cross; }

  std::size_t local = 0;
  std::size_t remote = 0;
  bool cross = false;
};

/// Returns the NICs of the rails that are kept, and whether those have a detour.
std::pair<NicPairs, bool> nearestOf(const std::vector<RailEnds>& all, const NicDetours& local,
                                    const NicDetours& remote) {
  std::vector<const RailEnds*> rails;
  rails.reserve(all.size());
  for (const RailEnds& rail : all) rails.push_back(&rail);
  const bool detour = keepNearestRails(rails, {local, remote});
  NicPairs kept;
  for (const RailEnds* rail : rails) kept.emplace_back(rail->local, rail->remote);
  return {kept, detour};
}

TEST(NicAffinity, DetourIsTheSumOfBothEnds) {
  EXPECT_EQ(detourOf({{0, 1}, {4, 0, 2}}, 1, 2), 3);
  EXPECT_EQ(detourOf({{255}, {255}}, 0, 0), 510);
}

TEST(NicAffinity, ANicThatIsNotListedHasNoDetour) {
  EXPECT_EQ(detourOf({{}, {}}, 3, 5), 0);
  EXPECT_EQ(detourOf({{0, 2}, {0, 1}}, 1, 2), 2);
}

TEST(NicAffinity, WithoutATopologyEveryRailIsKept) {
  EXPECT_EQ(nearestOf({{0, 0}, {1, 1}, {2, 2}}, {}, {}),
            std::pair(NicPairs{{0, 0}, {1, 1}, {2, 2}}, false));
}

TEST(NicAffinity, KeepsTheRailsThatAreNearAtBothEnds) {
  EXPECT_EQ(nearestOf({{0, 0}, {1, 1}, {2, 2}, {3, 3}}, {0, 0, 2, 0}, {2, 0, 0, 0}),
            std::pair(NicPairs{{1, 1}, {3, 3}}, false));
}

TEST(NicAffinity, TheLeastFarRailsServeWhileTheNearestIsDown) {
  EXPECT_EQ(nearestOf({{1, 1}, {2, 2}, {3, 3}}, {0, 1, 0, 4}, {0, 0, 1, 0}),
            std::pair(NicPairs{{1, 1}, {2, 2}}, true));
}

TEST(NicAffinity, ACrossRailIsUsedOnlyIfItIsNearer) {
  const std::vector<RailEnds> rails = {{0, 1, true}, {0, 0}, {1, 1}};
  EXPECT_EQ(nearestOf(rails, {0, 2}, {2, 0}), std::pair(NicPairs{{0, 1}}, false));
  EXPECT_EQ(nearestOf(rails, {0, 2}, {}), std::pair(NicPairs{{0, 0}}, false));
}

TEST(NicAffinity, PairsRepeatTheNicsOfTheEndThatHasFewer) {
  EXPECT_EQ(nearestNicPairs({{2, 0, 0, 2}, {0, 1, 0, 0}}, 4, 4),
            (NicPairs{{1, 0}, {2, 2}, {1, 3}}));
  EXPECT_EQ(nearestNicPairs({{}, {1, 0}}, 2, 2), (NicPairs{{0, 1}, {1, 1}}));
}

TEST(NicAffinity, NoPairIsMadeIfThePeerCallsNoneOfItsNicsNearest) {
  EXPECT_EQ(nearestNicPairs({{}, {1, 1, 0}}, 2, 2), NicPairs{});
}

TEST(NicAffinity, PairsCoverExactlyTheNearestNicsWithTheFewestRails) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const auto draw = [&random](std::set<std::size_t>& nearest) {
      NicDetours detours(1 + random() % 8);
      for (auto& detour : detours) detour = random() % 3;
      detours[random() % detours.size()] = 0;
      for (std::size_t nic = 0; nic < detours.size(); ++nic) {
        if (detours[nic] == 0) nearest.insert(nic);
      }
      return detours;
    };
    std::pair<std::set<std::size_t>, std::set<std::size_t>> nearest;
    const NicDetours local = draw(nearest.first);
    const NicDetours remote = draw(nearest.second);

    const NicPairs pairs = nearestNicPairs({local, remote}, local.size(), remote.size());
    decltype(nearest) used;
    for (const auto& [local_nic, remote_nic] : pairs) {
      used.first.insert(local_nic);
      used.second.insert(remote_nic);
    }
    ASSERT_EQ(used, nearest) << round;
    ASSERT_EQ(pairs.size(), std::max(nearest.first.size(), nearest.second.size())) << round;
  }
}

}  // namespace
}  // namespace moonquake::rdma
