#include "engine/platform/os/spin_waiter.h"

#include <gtest/gtest.h>

#include <thread>

namespace moonquake::os {
namespace {

TEST(Spinner, SpinsOnlyAfterAShortWaitAndThenNotForEver) {
  Spinner spinner;
  int looks = 0;
  int sleeps = 0;
  const auto in_vain = [&looks] { return ++looks < 0; };
  for (int i = 0; i < 3; ++i) {
    spinner.wait(in_vain, [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
  }
  EXPECT_EQ(looks, 0);

  int waits = 0;
  for (; looks == 0 && waits < 1000; ++waits) spinner.wait(in_vain, [&sleeps] { ++sleeps; });
  EXPECT_GT(looks, 0);
  EXPECT_EQ(sleeps, waits);
}

}  // namespace
}  // namespace moonquake::os
