#include "engine/platform/os/caller_progress.h"

#include <pthread.h>

#include <cstddef>
#include <utility>

#include "engine/platform/os/spin_waiter.h"

namespace moonquake::os {
namespace {

enum class ThreadBorrowState : std::uint8_t { kNone, kBorrowed, kReleased };
thread_local ThreadBorrowState thread_role = ThreadBorrowState::kNone;
thread_local CallerProgress* borrowed_by = nullptr;

struct StackBounds {
  void* lowest = nullptr;
  std::size_t size = 0;
};

StackBounds stackOfThisThread() {
  StackBounds stack;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return stack;
  pthread_attr_getstack(&attributes, &stack.lowest, &stack.size);
  pthread_attr_destroy(&attributes);
  return stack;
}

// Handlers assume a thread's full stack. A fibre's stack lies elsewhere, and may be tiny.
bool hasEnoughStack() {
  constexpr std::uintptr_t kNeeded = 1 << 20;
  thread_local const StackBounds kStack = stackOfThisThread();
  const std::uintptr_t free_bytes = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                                    reinterpret_cast<std::uintptr_t>(kStack.lowest);
  return free_bytes >= kNeeded && free_bytes <= kStack.size;
}

}  // namespace

void CallerProgress::parkIfRequested() {
  if (!handoverRequested()) return;
  idle_since_ = Clock::now();
  if (!transition(LoopState::kHandoverRequested, LoopState::kIdle)) return;
  std::unique_lock lock(mutex_);
  for (LoopState state = state_; state == LoopState::kIdle || state == LoopState::kCallerRuns;
       state = state_) {
    if (delegated_call_ != nullptr) {
      (*std::exchange(delegated_call_, nullptr))();
      delegated_call_done_.notify_one();
    }
    const Clock::time_point now = Clock::now();
    const Clock::time_point due =
        (state == LoopState::kIdle ? idle_since_.load() : now) + kIdleTimeout;
    if (now < due) {
      wake_loop_thread_.wait_until(lock, due);
    } else {
      transition(LoopState::kIdle, LoopState::kLoopThreadRuns);
    }
  }
}

bool CallerProgress::runOnCaller(const std::function<bool()>& run_one,
                                 const std::function<bool()>& done) noexcept {
  if (state_ == LoopState::kCallerRuns || !hasEnoughStack()) return false;
  thread_local SpinWaiter waiter;
  bool finished = false;
  bool acquired = false;
  waiter.spin([&] {
    acquired = transition(LoopState::kIdle, LoopState::kCallerRuns);
    if (acquired) return true;
    transition(LoopState::kLoopThreadRuns, LoopState::kHandoverRequested);
    finished = done();
    return finished || state_ == LoopState::kCallerRuns;
  });
  if (!acquired) {
    if (!finished && !transition(LoopState::kHandoverRequested, LoopState::kLoopThreadRuns))
      wakeLoopThread(LoopState::kIdle);
    return finished;
  }

  thread_role = ThreadBorrowState::kBorrowed;
  borrowed_by = this;
  const auto step = [&] {
    const bool ran = run_one();
    finished = done();
    return ran || finished;
  };
  while (waiter.spin(step) && !finished && thread_role == ThreadBorrowState::kBorrowed) continue;
  if (finished && thread_role == ThreadBorrowState::kBorrowed) {
    idle_since_ = Clock::now();
    state_ = LoopState::kIdle;
  } else {
    wakeLoopThread(LoopState::kCallerRuns);
  }
  thread_role = ThreadBorrowState::kNone;
  borrowed_by = nullptr;
  return finished;
}

bool CallerProgress::releaseBorrowedThread() {
  if (thread_role != ThreadBorrowState::kNone) thread_role = ThreadBorrowState::kReleased;
  return thread_role == ThreadBorrowState::kReleased;
}

void CallerProgress::runOnLoopThread(const std::function<void()>& function) {
  if (borrowed_by == nullptr) return function();
  std::unique_lock lock(borrowed_by->mutex_);
  borrowed_by->delegated_call_ = &function;
  borrowed_by->wake_loop_thread_.notify_one();
  borrowed_by->delegated_call_done_.wait(lock,
                                         [] { return borrowed_by->delegated_call_ == nullptr; });
}

void CallerProgress::wakeLoopThread(LoopState from) {
  const std::lock_guard lock(mutex_);
  if (transition(from, LoopState::kLoopThreadRuns)) wake_loop_thread_.notify_one();
}

}  // namespace moonquake::os
