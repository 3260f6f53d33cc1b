// What a seed decides: the order of threads, time and randomness.
#include <sys/mman.h>
#include <sys/random.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <random>
#include <set>

#include "harness/lockstep/tests/descriptors.h"
#include "harness/lockstep/tests/seeded_runs.h"

namespace moonquake::lockstep {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

using Schedules = NeedsLockstep;

/// Makes the value show in the hash, as a length of time.
void feedHash(std::uint64_t value) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(value % 999'983));
}

/// Returns the order in which three threads got it.
std::string contendForAMutex() {
  std::mutex mutex;
  std::string order;
  const auto work = [&](char name) {
    for (int round = 0; round < 10; ++round) std::scoped_lock{mutex}, order += name;
  };
  for (auto& worker :
       std::array{std::thread(work, 'a'), std::thread(work, 'b'), std::thread(work, 'c')})
    worker.join();
  return order;
}

TEST_F(Schedules, DifferentSeedsOrderThreadsDifferentlyAndEachRepeats) {
  const auto order_under = [](std::uint64_t seed) {
    const Session session(optionsWithSeed(seed));
    return contendForAMutex();
  };
  std::set<std::string> orders;
  for (std::uint64_t seed = 1; seed <= 8; ++seed) orders.insert(order_under(seed));
  EXPECT_GE(orders.size(), 5);
  EXPECT_EQ(order_under(9), order_under(9));
}

TEST_F(Schedules, EachSourceOfRandomnessFollowsTheSeed) {
  const std::array<std::function<std::uint64_t()>, 3> sources{
      [] { return std::random_device()(); },
      [] {
        std::uint64_t value = 0;
        return getrandom(&value, sizeof value, 0) > 0 ? value : 0;
      },
      [] {
        return std::hash<std::string>()(readText(FileDescriptor(open("/dev/urandom", O_RDONLY))));
      }};
  for (const auto& draw : sources) {
    const auto under = [&](std::uint64_t seed) {
      const Session session(optionsWithSeed(seed));
      return std::array{draw(), draw()};
    };
    const auto values = under(1);
    EXPECT_NE(values[0], values[1]);
    EXPECT_EQ(under(1), values);
    EXPECT_NE(under(2), values);
  }
}

#ifdef __x86_64__
TEST_F(Schedules, TheTimeStampCounterFollowsVirtualTime) {
  const Session session(optionsWithSeed(1));
  const std::uint64_t start = __builtin_ia32_rdtsc();
  std::this_thread::sleep_for(100s);
  unsigned cpu = 1;
  EXPECT_NEAR(static_cast<double>(__builtin_ia32_rdtscp(&cpu) - start), 100e9, 1e4);
  EXPECT_EQ(cpu, 0);
}
#endif

// The next test runs this one in new processes, whose addresses Linux randomises.
TEST_F(Schedules, ASeedHasOneHash) {
  const auto program = [] {
    const void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    feedHash(reinterpret_cast<std::uintptr_t>(page));
    feedHash(std::hash<std::string>()(contendForAMutex()));
    return true;
  };
  const std::uint64_t hash = runWithSeed(1, program).outcome.hash;
  EXPECT_NE(runWithSeed(2, program).outcome.hash, hash);
  EXPECT_EQ(runWithSeed(1, program).outcome.hash, hash);
  if (const char* fd = std::getenv("MOONQUAKE_TEST_HASH_FD")) dprintf(std::stoi(fd), "%lx", hash);
}

TEST_F(Schedules, ASeedHasOneHashInEveryProcess) {
  std::set<std::string> hashes;
  for (int process = 0; process < 3; ++process) {
    Pipe pipe;
    const pid_t child = startChild([&] {
      setenv("MOONQUAKE_TEST_HASH_FD", std::to_string(pipe.writer.fd()).c_str(), 1);
      setenv("MOONQUAKE_TEST_PADDING", std::string(1000 * process, 'x').c_str(), 1);
      dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
      execl("/proc/self/exe", "tests", "--gtest_filter=Schedules.ASeedHasOneHash", nullptr);
    });
    pipe.writer = {};
    hashes.insert(readText(pipe.reader));
    EXPECT_EQ(waitStatusOf(child), 0);
  }
  EXPECT_THAT(hashes, testing::ElementsAre(testing::Not("")));
}

TEST_F(Schedules, FindALostUpdateBetweenTwoCriticalSections) {
  expectFoundAndRepeated(20, [] {
    std::mutex mutex;
    int balance = 0;
    const auto deposit = [&] {
      const int before = (std::scoped_lock{mutex}, int{balance});
      std::scoped_lock{mutex}, balance = before + 1;
    };
    for (auto& thread : std::array{std::thread(deposit), std::thread(deposit)}) thread.join();
    return balance == 2;
  });
}

TEST_F(Schedules, FindAWakeUpThatIsLostBetweenTheCheckAndTheWait) {
  expectFoundAndRepeated(60, [] {
    std::mutex mutex;
    std::condition_variable changed;
    bool ready = false;
    const std::jthread announcer([&] {
      std::scoped_lock{mutex}, ready = true;
      changed.notify_one();
    });
    if (std::scoped_lock{mutex}, ready) return true;
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, 30s) == std::cv_status::no_timeout;
  });
}

TEST_F(Schedules, OnlyLongDelaysHoldAThreadUpForMoreThanTheBound) {
  const auto is_prompt = [] {
    const Clock::time_point start = Clock::now();
    contendForAMutex();
    return Clock::now() - start <= kMaxDelay;
  };
  int late = 0;
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    Options options = optionsWithSeed(seed);
    EXPECT_EQ(runWithOptions(options, is_prompt).status, 0) << seed;
    options.long_delays = true;
    const SeededRun run = runWithOptions(options, is_prompt);
    if (run.status == 0) continue;
    ++late;
    EXPECT_EQ(runWithOptions(options, is_prompt).outcome.hash, run.outcome.hash) << seed;
  }
  EXPECT_GT(late, 0);
}

using VirtualTime = NeedsLockstep;

TEST_F(VirtualTime, AWaitCostsAFewCallsHoweverLongItIs) {
  const SeededRun run = runWithSeed(1, [] { return poll(nullptr, 0, 30'000) == 0; });
  EXPECT_THAT(run.outcome.elapsed, testing::AllOf(testing::Ge(30s), testing::Lt(30'010ms)));
  EXPECT_LT(run.outcome.calls, 20);
}

TEST_F(VirtualTime, APolledWaitCostsFewRoundsAndEndsALittleLate) {
  const std::array<std::function<void()>, 3> pauses{sched_yield, [] { usleep(10); },
                                                    [] { poll(nullptr, 0, 0); }};
  for (const auto& pause : pauses) {
    const Session session(optionsWithSeed(1));
    int rounds = 0;
    for (const auto end = Clock::now() + 30s; Clock::now() < end; ++rounds) pause();
    EXPECT_LT(rounds, 50'000);
    EXPECT_LT(session.outcome().elapsed, 31s);
  }
}

// A coverage counter would make this a loop that changes memory.
[[gnu::no_profile_instrument_function, gnu::noinline]] void spinUntil(const volatile bool& done) {
  while (!done) {
  }
}

TEST_F(VirtualTime, ALoopWithNoCallLetsOthersRunAndRepeats) {
  const auto program = [] {
    volatile bool done = false;
    const std::jthread setter([&] {
      usleep(20);
      done = true;
    });
    spinUntil(done);
    return true;
  };
  const SeededRun run = runWithSeed(1, program);
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.outcome.unsupported, testing::IsEmpty());
  EXPECT_EQ(runWithSeed(1, program).outcome.hash, run.outcome.hash);
}

}  // namespace
}  // namespace moonquake::lockstep
