#include "harness/live/library/library_call_pool.h"

#include <pthread.h>

#include <utility>

namespace moonquake::live {

Callers::~Callers() {
  std::unique_lock lock(mutex_);
  job_ended_.wait(lock, [this] { return jobs_ == 0; });
  closing_ = true;
  job_added_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

void Callers::run(Closure job) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::move(job));
  if (++jobs_ > threads_.size()) threads_.emplace_back([this] { work(); });
  job_added_.notify_one();
}

void Callers::awaitOthers() {
  std::unique_lock lock(mutex_);
  job_ended_.wait(lock, [this] { return jobs_ == 1; });
}

CallUnderWay Callers::oldestCall() const {
  const std::scoped_lock lock(mutex_);
  if (calls_.empty()) return {};
  return {calls_.begin()->first, calls_.begin()->second};
}

void Callers::work() {
  pthread_setname_np(pthread_self(), "caller");
  for (std::unique_lock lock(mutex_);;) {
    job_added_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
    if (closing_) return;
    Closure job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    --jobs_;
    job_ended_.notify_all();
  }
}

Callers::Entry::Entry(Callers& callers, const char* function) : callers_(callers) {
  const std::scoped_lock lock(callers_.mutex_);
  number_ = ++callers_.calls_made_;
  callers_.calls_[number_] = function;
}

Callers::Entry::~Entry() {
  const std::scoped_lock lock(callers_.mutex_);
  callers_.calls_.erase(number_);
}

}  // namespace moonquake::live
