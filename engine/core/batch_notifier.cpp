#include "engine/core/batch_notifier.h"

#include "engine/platform/os/spin_waiter.h"

namespace moonquake {

void Doorbell::ring(Errands errands) {
  ++rings_;
  if (waiters_ > 0) wake();
  errands &= wanted_;
  if (sleepers_ > 0) errands |= kWake;
  if (errands != 0 && due_.fetch_or(errands) == 0) wire_->carry(batch_);
}

void Doorbell::wake() {
  // A thread that has found no ring is waiting by the time that it gives up the lock.
  mutex_.lock();
  mutex_.unlock();
  rung_.notify_all();
}

void Doorbell::sleep(std::uint64_t seen, Duration limit) {
  std::unique_lock lock(mutex_);
  ++sleepers_;
  rung_.wait_for(lock, limit, [&] { return rings_ != seen; });
  --sleepers_;
}

void Doorbell::wait(std::uint64_t seen, Duration limit) {
  thread_local os::Spinner spinner;
  const auto rung = [&] { return rings_ != seen; };
  spinner.wait(rung, [&] {
    std::unique_lock lock(mutex_);
    ++waiters_;
    rung_.wait_for(lock, limit, rung);
    --waiters_;
  });
}

}  // namespace moonquake
