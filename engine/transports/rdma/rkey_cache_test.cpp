#include "engine/transports/rdma/rkey_cache.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace moonquake::rdma {
namespace {

TEST(RkeyCache, ARefusedKeyIsFetchedAgainOnceAndServesUntilTheReply) {
  const std::shared_ptr<Env> env = Env::system();
  std::vector<std::uint64_t> requested;
  RkeyCache cache(*env, [&](std::uint64_t region) { requested.push_back(region); });
  EXPECT_EQ(cache.find(7), nullptr);
  cache.store(7, {.nics = {{4096, {1}}}});
  EXPECT_NE(cache.find(7), nullptr);
  EXPECT_EQ(requested.size(), 1);

  cache.refreshSoon(7);
  EXPECT_NE(cache.find(7), nullptr);
  EXPECT_NE(cache.find(7), nullptr);
  EXPECT_EQ(requested, (std::vector<std::uint64_t>{7, 7}));
}

}  // namespace
}  // namespace moonquake::rdma
