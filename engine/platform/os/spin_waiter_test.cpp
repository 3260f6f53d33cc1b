#include "engine/platform/os/spin_waiter.h"

#include <gtest/gtest.h>

#include <thread>

namespace moonquake::os {
namespace {

TEST(Spinner, SpinsOnlyAfterAShortWaitAndThenNotForEver) {
  SpinWaiter waiter;
  int polls = 0;
  int sleeps = 0;
  const auto never_ready = [&polls] { return ++polls < 0; };
  for (int i = 0; i < 3; ++i) {
    waiter.wait(never_ready, [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
  }
  EXPECT_EQ(polls, 0);

  int waits = 0;
  for (; polls == 0 && waits < 1000; ++waits) waiter.wait(never_ready, [&sleeps] { ++sleeps; });
  EXPECT_GT(polls, 0);
  EXPECT_EQ(sleeps, waits);
}

}  // namespace
}  // namespace moonquake::os
