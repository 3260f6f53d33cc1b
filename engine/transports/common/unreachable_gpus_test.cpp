#include "engine/transports/common/unreachable_gpus.h"

#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <memory>
#include <utility>

namespace moonquake {
namespace {

using namespace std::chrono_literals;

class UnreachableGpusTest : public testing::Test {
 protected:
  /// Whether the local end is staged, and whether the remote end is.
  using Staged = std::pair<bool, bool>;

  Attempt& attemptBetween(int local_gpu, int remote_gpu) {
    TaskRoute route;
    route.remote_gpu = remote_gpu;
    const Request request{.length = 1, .route = &route};
    Attempt& attempt = attempts_.emplace_back(std::span(&request, 1), std::make_shared<Closure>());
    TransportBuffer& buffer = buffers_.emplace_back(BufferDesc{});
    buffer.gpu = local_gpu;
    attempt.buffer = &buffer;
    return attempt;
  }

  Staged staged(int local_gpu, int remote_gpu) {
    Attempt& attempt = attemptBetween(local_gpu, remote_gpu);
    gpus_.mark(attempt, now_);
    return {attempt.staged.local, attempt.staged.remote};
  }

  bool add(GpuEnds ends) { return gpus_.add(attemptBetween(0, 1), ends, now_); }

  std::deque<TransportBuffer> buffers_;
  std::deque<Attempt> attempts_;
  UnreachableGpus gpus_{2s};
  TimePoint now_{1h};
};

TEST_F(UnreachableGpusTest, OnlyTheFailedGpuAtTheFailedEndIsStaged) {
  EXPECT_TRUE(gpus_.empty());
  add({.remote = true});
  EXPECT_FALSE(gpus_.empty());
  EXPECT_EQ(staged(0, 1), Staged(false, true));
  EXPECT_EQ(staged(1, 0), Staged(false, false));
  add({.local = true});
  EXPECT_EQ(staged(0, 1), Staged(true, true));
  EXPECT_EQ(staged(0, -1), Staged(true, false));
}

TEST_F(UnreachableGpusTest, EachGpuIsNewOnlyOnce) {
  EXPECT_TRUE(add({.local = true}));
  EXPECT_FALSE(gpus_.empty());
  now_ += 1min;
  EXPECT_FALSE(add({.local = true}));
  EXPECT_TRUE(add({.local = true, .remote = true}));
}

TEST_F(UnreachableGpusTest, TheBackoffDoublesToACapAndIgnoresFailuresDuringIt) {
  for (const Duration backoff : {2s, 4s, 8s, 16s, 32s, 64s, 64s}) {
    add({.local = true});
    now_ += backoff - 1ms;
    add({.local = true});
    EXPECT_EQ(staged(0, 1), Staged(true, false));
    now_ += 1ms;
    EXPECT_EQ(staged(0, 1), Staged(false, false));
  }
}

TEST_F(UnreachableGpusTest, AnAttemptStaysStagedWhenTheBackoffEnds) {
  add({.local = true});
  Attempt& attempt = attemptBetween(0, 1);
  gpus_.mark(attempt, now_);
  gpus_.mark(attempt, now_ + 1min);
  EXPECT_TRUE(attempt.staged.local);
}

}  // namespace
}  // namespace moonquake
