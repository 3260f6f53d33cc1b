#include "engine/platform/os/restartable_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace moonquake::test {
namespace {

class RestartableCopyTest : public testing::Test {
 protected:
  void SetUp() override {
    if (os::restartableCpu() < 0) GTEST_SKIP() << "this system has no restartable sequences";
  }

  std::atomic<std::uint64_t> word = 7;
  std::atomic<std::uint32_t> flag = 1;
  const os::RseqCopyPrecondition condition{word, 7, flag};
};

TEST_F(RestartableCopyTest, CopiesExactlyItsRangeAtEveryLengthAndDistance) {
  constexpr std::size_t kHalf = 8192;
  std::vector<std::byte> blank(2 * kHalf);
  for (std::size_t i = 0; i < kHalf; ++i) blank[i] = std::byte(i % 251 + 1);
  for (const std::size_t distance : {0, 1, 63, 64, 1000}) {
    for (std::size_t length = 0; length < 4300; length += length < 300 ? 1 : 333) {
      std::vector<std::byte> memory = blank;
      std::vector<std::byte> expected = blank;
      std::copy_n(blank.begin(), length, expected.begin() + kHalf + distance);
      for (std::size_t done = 0; done < length;) {
        done += os::copyRestartably(&memory[kHalf + distance + done], &memory[done], length - done,
                                    os::restartableCpu(), condition);
      }
      ASSERT_TRUE(memory == expected) << length << " bytes at distance " << distance;
    }
  }
}

TEST_F(RestartableCopyTest, CopiesNothingOnAnotherCpuOrWithoutItsCondition) {
  const std::byte from{1};
  std::byte to{0};
  EXPECT_EQ(os::copyRestartably(&to, &from, 1, os::kMaxCpus, condition), 0U);
  flag = 0;
  EXPECT_EQ(os::copyRestartably(&to, &from, 1, os::restartableCpu(), condition), 0U);
  flag = 1;
  word = 8;
  EXPECT_EQ(os::copyRestartably(&to, &from, 1, os::restartableCpu(), condition), 0U);
  EXPECT_EQ(to, std::byte{0});
}

TEST_F(RestartableCopyTest, ARunningCopyHasEndedOnceItsCpuWasPreempted) {
  constexpr std::size_t kSize = 32 << 20;
  const std::vector<std::byte> from(kSize, std::byte{1});
  std::vector<std::byte> to(kSize);
  os::CpuSet cpus;
  const int cpu = os::restartableCpu();
  cpus[cpu] = true;
  for (int round = 0; round < 10; ++round) {
    flag = 1;
    to.front() = std::byte{0};
    std::jthread copier([&] {
      os::preemptCpus(cpus);
      while (flag != 0) os::copyRestartably(to.data(), from.data(), kSize, cpu, condition);
    });
    std::thread([&] {
      while (std::atomic_ref(to.front()) == std::byte{0}) continue;
      flag = 0;
      EXPECT_EQ(os::preemptCpus(cpus), cpus);
      to.back() = std::byte{2};
    }).join();
    copier.join();
    ASSERT_EQ(to.back(), std::byte{2});
  }
}

TEST_F(RestartableCopyTest, ACpuThatCannotBeReachedIsNotReportedAsPreempted) {
  os::CpuSet cpus;
  cpus[os::kMaxCpus - 1] = true;
  std::thread([&] { EXPECT_TRUE(os::preemptCpus(cpus).none()); }).join();
}

}  // namespace
}  // namespace moonquake::test
