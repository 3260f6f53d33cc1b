#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

namespace moonquake::os {

/// Lets a waiting thread run an event loop in place of the loop's own, so that its request and the
/// answer each cross no thread. The loop's own thread sleeps until a helper sends for it, or none
/// has come for `kLease`: to wake it after each wait would cost more than was saved. Thread-safe.
class Relief {
 public:
  static constexpr std::chrono::microseconds kLease{250};

  /// For the loop's own thread, between handlers. Returns once the loop is its own again.
  void standByIfAsked();
  bool asked() const { return state_ == State::kAsked; }

  /// Calls `run_one`, which says whether it found work, until `done`. False if the work dries up
  /// first, or another helper is there.
  bool help(const std::function<bool()>& run_one, const std::function<bool()>& done) noexcept;
  /// If the caller is a helper, it hands the loop back after this handler, and that is returned.
  static bool dismissHelper();
  /// For what the kernel ties to a thread, since a helper's may end at any time. If the caller is a
  /// helper, it waits while the loop's own thread runs `errand`. Any other runs it itself.
  static void onOwnThread(const std::function<void()>& errand);

 private:
  using Clock = std::chrono::steady_clock;
  enum class State : std::uint8_t { kOwn, kAsked, kVacant, kHelped };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }
  void sendForOwner(State from);

  std::atomic<State> state_{State::kOwn};
  std::atomic<Clock::time_point> vacant_since_;
  std::mutex mutex_;
  std::condition_variable sent_for_;
  const std::function<void()>* errand_ = nullptr;  ///< Guarded by `mutex_`.
  std::condition_variable errand_done_;
};

/// Finds out whether one thread's waits follow each other so closely that it may as well run the
/// loop. Each time that this proves wrong, the loop is idle for a lease.
class WaitStreak {
 public:
  /// Whether the streak is long enough.
  bool begin() {
    if (Clock::now() - ended_at_ > kLongestGap) length_ = 0;
    return ++length_ > kLeastLength;
  }
  void end() { ended_at_ = Clock::now(); }
  void cut() { length_ = 0; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds kLongestGap{50};
  static constexpr std::uint64_t kLeastLength = 32;

  Clock::time_point ended_at_;
  std::uint64_t length_ = 0;
};

}  // namespace moonquake::os
