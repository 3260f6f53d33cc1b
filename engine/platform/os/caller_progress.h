#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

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

}  // namespace moonquake::os
