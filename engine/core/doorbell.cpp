#include "engine/core/doorbell.h"

#include "engine/system/spinner.h"

namespace moonquake {

void Doorbell::ring(Errands errands) {
  ++rings_;
  if (waiters_ > 0) {
    const std::lock_guard lock(mutex_);
    rung_.notify_all();
  }
  errands &= wanted_;
  if (errands != 0 && due_.fetch_or(errands) == 0) wire_->carry(batch_);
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
