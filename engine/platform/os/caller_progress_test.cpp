#include "engine/platform/os/caller_progress.h"

#include <gtest/gtest.h>
#include <moonquake/env.h>
#include <pthread.h>

#include <future>
#include <thread>
#include <vector>

namespace moonquake::os {
namespace {

class BorrowThreadTest : public testing::Test {
 protected:
  BorrowThreadTest() { executor->start(); }

  /// Posts `work`, and lets the executor borrow this thread until it has run. Returns whether it
  /// ran on this thread.
  bool runsHere(const Closure& work = [] {}) {
    std::atomic<std::thread::id> ran_on;
    const auto done = [&] { return ran_on != std::thread::id(); };
    executor->post([&] {
      work();
      ran_on = std::this_thread::get_id();
    });
    executor->borrowThread(done);
    while (!done()) std::this_thread::yield();
    return ran_on == std::this_thread::get_id();
  }

  /// Retries `runsHere`, since the loop thread may win the race a few times.
  bool eventuallyRunsHere(const Closure& work = [] {}) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (std::chrono::steady_clock::now() < deadline) {
      executor->borrowThread([] { return true; });
      if (runsHere(work)) return true;
    }
    return false;
  }

  std::thread::id threadOfNextClosure() {
    std::promise<std::thread::id> ran_on;
    executor->post([&ran_on] { ran_on.set_value(std::this_thread::get_id()); });
    return ran_on.get_future().get();
  }

  const std::shared_ptr<Env> env = Env::system();
  const std::unique_ptr<Executor> executor = env->makeExecutor("borrower");
};

TEST_F(BorrowThreadTest, WorkRunsOnTheCallerWhichMayNotBlockMeanwhile) {
  bool may_block = true;
  ASSERT_TRUE(eventuallyRunsHere([&] { may_block = env->mayBlock(); }));
  EXPECT_FALSE(may_block);
  EXPECT_TRUE(env->mayBlock());
}

TEST_F(BorrowThreadTest, TheLoopGoesOnByItselfWhenTheCallerNeverReturns) {
  ASSERT_TRUE(eventuallyRunsHere());
  EXPECT_NE(threadOfNextClosure(), std::this_thread::get_id());
}

TEST_F(BorrowThreadTest, TheThreadIsGivenBackWhenThereIsNoWork) {
  ASSERT_TRUE(eventuallyRunsHere());
  EXPECT_FALSE(executor->borrowThread([] { return false; }));
}

TEST_F(BorrowThreadTest, AReleasedThreadRunsNoMoreHandlers) {
  std::atomic<std::thread::id> next;
  std::atomic<bool> released{false};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!released && std::chrono::steady_clock::now() < deadline) {
    ASSERT_TRUE(eventuallyRunsHere());
    next = std::thread::id();
    executor->post([&] {
      released = CallerProgress::releaseBorrowedThread();
      executor->post([&] { next = std::this_thread::get_id(); });
    });
    const auto done = [&] { return next != std::thread::id(); };
    executor->borrowThread(done);
    while (!done()) std::this_thread::yield();
  }
  EXPECT_TRUE(released);
  EXPECT_NE(next, std::this_thread::get_id());
}

TEST_F(BorrowThreadTest, ADelegatedCallRunsOnTheLoopThreadWhoeverRunsTheLoop) {
  const std::thread::id loop_thread = threadOfNextClosure();
  ASSERT_TRUE(eventuallyRunsHere([loop_thread] {
    std::thread::id ran_on;
    CallerProgress::runOnLoopThread([&ran_on] { ran_on = std::this_thread::get_id(); });
    EXPECT_EQ(ran_on, loop_thread);
  }));
}

TEST_F(BorrowThreadTest, AThreadWithASmallStackIsDeclined) {
  const auto offer = [](void* offered_to) -> void* {
    const bool taken = static_cast<Executor*>(offered_to)->borrowThread([] { return true; });
    return taken ? offered_to : nullptr;
  };
  // The test supplies the stack, since a sanitizer enlarges any that it allocates itself.
  std::vector<std::byte> stack(1 << 20);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.data(), stack.size());
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, offer, executor.get()), 0);
  void* taken = nullptr;
  pthread_join(thread, &taken);
  pthread_attr_destroy(&attributes);
  EXPECT_EQ(taken, nullptr);
  EXPECT_NE(offer(executor.get()), nullptr);
}

TEST_F(BorrowThreadTest, WorkStillRunsOnePieceAtATime) {
  ASSERT_TRUE(eventuallyRunsHere());
  bool in_closure = false;
  int overlaps = 0;
  std::unique_ptr<Timer> timer;
  const auto work = [&] {
    in_closure = true;
    if (!timer) timer = executor->makeTimer([&] { overlaps += in_closure ? 1 : 0; });
    timer->arm(env->now());
    std::this_thread::sleep_for(std::chrono::microseconds(20));
    in_closure = false;
  };
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) runsHere(work);
    });
  }
  threads.clear();
  executor->stop();
  EXPECT_EQ(overlaps, 0);
}

TEST(BorrowThreadBeforeStart, NothingRunsBeforeTheStart) {
  bool ran = false;
  const auto executor = Env::system()->makeExecutor("unstarted");
  executor->post([&ran] { ran = true; });
  EXPECT_FALSE(executor->borrowThread([&ran] { return ran; }));
}

TEST(WaitStreak, APauseOrAResetRestartsTheCount) {
  BackToBackWaitCounter counter;
  const auto grow = [&counter] {
    int waits = 0;
    for (; waits < 1'000'000 && !counter.begin(); ++waits) counter.end();
    counter.end();
    return waits;
  };
  EXPECT_GT(grow(), 1);
  counter.reset();
  EXPECT_FALSE(counter.begin());
  EXPECT_LT(grow(), 1'000'000);
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_FALSE(counter.begin());
}

TEST(BusyPollDetector, OnlySustainedSpinningOnOneBatchCounts) {
  using namespace std::chrono_literals;
  // Counts the polls that would run the loop, in 100 bursts with a pause after each.
  const auto borrowing_polls = [](int burst, Duration pause, int batches) {
    BusyPollDetector detector;
    BusyPollDetector::Clock::time_point now;
    int count = 0;
    for (int i = 0; i < 100 * burst; ++i) {
      now += i % burst == 0 ? pause : 1us;
      if (detector.begin(i % batches, now) && detector.sustained()) ++count;
      detector.end(now);
    }
    return count;
  };
  EXPECT_GT(borrowing_polls(500, 30us, 1), 45'000);
  EXPECT_EQ(borrowing_polls(500, 30us, 2), 0);
  EXPECT_EQ(borrowing_polls(500, 200us, 1), 0);
  EXPECT_EQ(borrowing_polls(1, 15us, 1), 0);
}

}  // namespace
}  // namespace moonquake::os
