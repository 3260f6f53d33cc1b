#include "engine/transports/rdma/unreachable_gids.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <cstdint>

#include "engine/testing/manual_env.h"

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

class UnreachableGidsTest : public testing::Test {
 protected:
  /// Resolves a GID with a call that takes `time` and returns `error`.
  int resolve(std::uint8_t host, int error = 0, Duration time = 0s) {
    ibv_gid gid{};
    gid.raw[15] = host;
    return gids_.resolve(gid, [&] {
      ++calls_;
      env_.advance(time);
      return error;
    });
  }

  test::ManualEnv env_;
  UnreachableGids gids_{env_};
  int calls_ = 0;
};

TEST_F(UnreachableGidsTest, ATimeoutIsRememberedForThirtyTimesAsLongAsItTook) {
  EXPECT_EQ(resolve(1, ETIMEDOUT, 1s), ETIMEDOUT);
  env_.advance(30s - 1ns);
  EXPECT_EQ(resolve(1), ETIMEDOUT);
  EXPECT_EQ(calls_, 1);
  env_.advance(1ns);
  EXPECT_EQ(resolve(1), 0);
}

TEST_F(UnreachableGidsTest, ATimeoutIsRememberedForAtMostAMinute) {
  resolve(1, ETIMEDOUT, 10s);
  env_.advance(1min - 1ns);
  EXPECT_EQ(resolve(1), ETIMEDOUT);
  env_.advance(1ns);
  EXPECT_EQ(resolve(1), 0);
}

TEST_F(UnreachableGidsTest, OnlyATimeoutThatBlockedIsRemembered) {
  EXPECT_EQ(resolve(1, EINVAL, 1s), EINVAL);
  EXPECT_EQ(resolve(1, 0, 1s), 0);
  EXPECT_EQ(resolve(1, ETIMEDOUT, 0s), ETIMEDOUT);
  EXPECT_EQ(resolve(1), 0);
  EXPECT_EQ(calls_, 4);
}

TEST_F(UnreachableGidsTest, EachGidHasItsOwnBackoff) {
  resolve(1, ETIMEDOUT, 1s);
  resolve(2, ETIMEDOUT, 100ms);
  EXPECT_EQ(resolve(3), 0);
  EXPECT_EQ(resolve(2), ETIMEDOUT);
  env_.advance(3s);
  EXPECT_EQ(resolve(2), 0);
  EXPECT_EQ(resolve(1), ETIMEDOUT);
}

}  // namespace
}  // namespace moonquake::rdma
