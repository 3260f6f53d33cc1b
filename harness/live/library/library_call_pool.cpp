#include "harness/live/library/library_call_pool.h"

#include <pthread.h>

#include <utility>

namespace moonquake::live {

LibraryCallPool::~LibraryCallPool() {
  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [this] { return num_work_items_ == 0; });
  closing_ = true;
  work_added_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

void LibraryCallPool::run(Closure work_item) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(work_item));
  if (++num_work_items_ > threads_.size()) threads_.emplace_back([this] { workerLoop(); });
  work_added_.notify_one();
}

void LibraryCallPool::waitForOthers() {
  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [this] { return num_work_items_ == 1; });
}

ActiveLibraryCall LibraryCallPool::oldestCall() const {
  const std::scoped_lock lock(mutex_);
  if (active_calls_.empty()) return {};
  return {active_calls_.begin()->first, active_calls_.begin()->second};
}

void LibraryCallPool::workerLoop() {
  pthread_setname_np(pthread_self(), "caller");
  for (std::unique_lock lock(mutex_);;) {
    work_added_.wait(lock, [this] { return closing_ || !queue_.empty(); });
    if (closing_) return;
    Closure work_item = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    std::exchange(work_item, nullptr)();
    lock.lock();
    --num_work_items_;
    work_done_.notify_all();
  }
}

LibraryCallPool::ActiveCallGuard::ActiveCallGuard(LibraryCallPool& pool, const char* function)
    : pool_(pool) {
  const std::scoped_lock lock(pool_.mutex_);
  number_ = ++pool_.last_call_number_;
  pool_.active_calls_[number_] = function;
}

LibraryCallPool::ActiveCallGuard::~ActiveCallGuard() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.active_calls_.erase(number_);
}

}  // namespace moonquake::live
