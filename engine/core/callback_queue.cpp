#include "engine/core/callback_queue.h"

#include <utility>

namespace moonquake {

CallbackQueue::CallbackQueue(Env& env, Executor& fallback)
    : own_(env.makeExecutor("mq-callbacks")), fallback_(fallback) {}

void CallbackQueue::stop() {
  own_->stop();
  const MutexLock lock(mutex_);
  executor_ = &fallback_;
  if (!queue_.empty()) executor_->post([this] { runQueued(); });
}

void CallbackQueue::post(Closure callback) {
  const MutexLock lock(mutex_);
  if (queue_.empty()) executor_->post([this] { runQueued(); });
  queue_.push_back(std::move(callback));
}

void CallbackQueue::runQueued() {
  std::vector<Closure> callbacks;
  {
    const MutexLock lock(mutex_);
    callbacks.swap(queue_);
  }
  for (Closure& callback : callbacks) std::exchange(callback, nullptr)();
}

}  // namespace moonquake
