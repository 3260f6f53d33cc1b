#include <gtest/gtest.h>
#include <moonquake/verbs.h>

namespace moonquake {
namespace {

TEST(SystemVerbs, ForksAreMadeSafeBeforeADeviceIsOpened) {
  if (ibv_is_fork_initialized() != IBV_FORK_DISABLED) GTEST_SKIP() << "forks are safe already";
  EXPECT_EQ(Verbs::system()->openDevice("no such device"), nullptr);
  EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
}

}  // namespace
}  // namespace moonquake
