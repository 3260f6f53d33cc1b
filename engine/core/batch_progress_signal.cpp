#include "engine/core/batch_progress_signal.h"

#include "engine/platform/os/spin_waiter.h"

namespace moonquake {

void BatchProgressSignal::signal(ActionMask actions) {
  ++signal_count_;
  if (waiters_ > 0) wake();
  actions &= enabled_;
  if (sleepers_ > 0) actions |= kWake;
  if (actions != 0 && pending_.fetch_or(actions) == 0) queue_->push(batch_);
}

void BatchProgressSignal::wake() {
  // Taking the lock prevents a lost wake-up: a thread that saw no signal releases it only once it
  // is waiting.
  mutex_.lock();
  mutex_.unlock();
  signalled_.notify_all();
}

void BatchProgressSignal::sleep(std::uint64_t seen, Duration timeout) {
  std::unique_lock lock(mutex_);
  ++sleepers_;
  signalled_.wait_for(lock, timeout, [&] { return signal_count_ != seen; });
  --sleepers_;
}

void BatchProgressSignal::wait(std::uint64_t seen, Duration timeout) {
  thread_local os::SpinWaiter spinner;
  const auto signalled = [&] { return signal_count_ != seen; };
  spinner.wait(signalled, [&] {
    std::unique_lock lock(mutex_);
    ++waiters_;
    signalled_.wait_for(lock, timeout, signalled);
    --waiters_;
  });
}

}  // namespace moonquake
