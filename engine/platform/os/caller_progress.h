#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

namespace moonquake::os {

/// Lets a thread that waits for a transfer run the event loop in place of the loop thread, so that
/// neither its request nor the reply needs a thread switch. The loop thread stays parked until a
/// borrowed thread wakes it, or until none has run the loop for `kIdleTimeout`. Waking it after
/// each wait would cost more than was saved. Thread-safe.
class CallerProgress {
 public:
  static constexpr std::chrono::microseconds kIdleTimeout{250};

  /// The loop thread calls this between handlers. It returns once that thread has the loop again.
  void parkIfRequested();
  bool handoverRequested() const { return state_ == LoopState::kHandoverRequested; }

  /// Takes over the loop and calls `run_one`, which returns whether it found work, until `done` is
  /// true. Returns false if the work runs out first, or if another thread is already running the
  /// loop.
  bool runOnCaller(const std::function<bool()>& run_one,
                   const std::function<bool()>& done) noexcept;
  /// If the caller is a borrowed thread, this returns true, and the thread hands the loop back
  /// after the current handler.
  static bool releaseBorrowedThread();
  /// Runs work that the kernel ties to a thread, which a borrowed thread must not do, since it may
  /// exit at any time. A borrowed thread waits while the loop thread runs `function`. Any other
  /// thread runs it directly.
  static void runOnLoopThread(const std::function<void()>& function);

 private:
  using Clock = std::chrono::steady_clock;
  enum class LoopState : std::uint8_t { kLoopThreadRuns, kHandoverRequested, kIdle, kCallerRuns };

  bool transition(LoopState from, LoopState to) { return state_.compare_exchange_strong(from, to); }
  void wakeLoopThread(LoopState from);

  std::atomic<LoopState> state_{LoopState::kLoopThreadRuns};
  std::atomic<Clock::time_point> idle_since_;
  std::mutex mutex_;
  std::condition_variable wake_loop_thread_;
  const std::function<void()>* delegated_call_ = nullptr;  ///< Guarded by `mutex_`.
  std::condition_variable delegated_call_done_;
};

/// Detects when one thread's waits follow each other so closely that it should run the loop itself.
/// Each wrong guess leaves the loop idle for `CallerProgress::kIdleTimeout`.
class BackToBackWaitCounter {
 public:
  /// Marks the start of a wait. Returns whether enough waits have come back to back.
  bool begin() {
    if (Clock::now() - ended_at_ > kMaxGap) length_ = 0;
    return ++length_ > kMinLength;
  }
  void end() { ended_at_ = Clock::now(); }
  void reset() { length_ = 0; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds kMaxGap{50};
  static constexpr std::uint64_t kMinLength = 32;

  Clock::time_point ended_at_;
  std::uint64_t length_ = 0;
};

/// Detects when one thread does little else than poll one batch after another until each ends, so
/// that it should run the loop itself. Polls that come in bursts or at intervals do not count,
/// since the loop would be idle between them.
class BusyPollDetector {
 public:
  using Clock = std::chrono::steady_clock;
  /// How long one poll may run the loop.
  static constexpr std::chrono::microseconds kSlice{20};

  /// Marks the start of a poll. Returns whether the thread is spinning on that batch.
  bool begin(std::uint64_t batch, Clock::time_point now) {
    const Clock::duration gap = now - ended_at_;
    credit_ += gap <= kMaxGap ? gap : -kPenalty * std::min<Clock::duration>(gap, kMaxCredit);
    credit_ = std::clamp<Clock::duration>(credit_, {}, kMaxCredit);
    ended_at_ = now;
    return std::exchange(batch_, batch) == batch && gap <= kMaxGap;
  }
  /// Whether it has spun for long enough, and for most of the time.
  bool sustained() const { return credit_ >= kMaxCredit / 2; }
  void end(Clock::time_point now) { credit_ += now - std::exchange(ended_at_, now); }

 private:
  static constexpr std::chrono::microseconds kMaxGap{10};
  static constexpr std::chrono::microseconds kMaxCredit{2000};
  /// Time between polls counts this many times against the time spent polling.
  static constexpr int kPenalty = 4;

  std::uint64_t batch_ = 0;
  Clock::time_point ended_at_;
  Clock::duration credit_{};
};

}  // namespace moonquake::os
