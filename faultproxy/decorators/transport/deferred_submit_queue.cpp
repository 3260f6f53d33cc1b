#include "faultproxy/decorators/transport/deferred_submit_queue.h"

#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace moonquake::faultproxy {

/// Posted closures share this state, because the timer must be destroyed on its executor.
struct DeferredSubmitQueue::SharedState {
  SharedState(Env& clock, Executor& delay_executor) : env(clock), executor(delay_executor) {}

  /// Runs on the executor.
  void submitDue() {
    std::unique_lock lock(mutex);
    while (!waiting.empty() && waiting.begin()->first <= env.now()) {
      // The entry stays in the map meanwhile, so that `failTasks` finds it and waits for its
      // batch's lock.
      const auto due = waiting.begin();
      lock.unlock();
      due->second.batch->submitDeferred(due->second);
      lock.lock();
      waiting.erase(due);
    }
    if (waiting.empty()) return;
    if (!timer) timer = executor.makeTimer([this] { submitDue(); });
    timer->arm(waiting.begin()->first);
  }

  Env& env;
  Executor& executor;
  std::mutex mutex;
  std::multimap<TimePoint, ProxySubBatch::DeferredSubmit> waiting;
  std::unique_ptr<Timer> timer;
};

DeferredSubmitQueue::DeferredSubmitQueue(Env& env, Executor& executor)
    : state_(std::make_shared<SharedState>(env, executor)) {}

DeferredSubmitQueue::~DeferredSubmitQueue() {
  cancelAll();
  Executor& executor = state_->executor;
  executor.post([state = std::move(state_)] { state->timer.reset(); });
}

void DeferredSubmitQueue::add(Duration delay, ProxySubBatch::DeferredSubmit deferred) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->waiting.emplace(state_->env.now() + delay, std::move(deferred));
  }
  state_->executor.post([state = state_] { state->submitDue(); });
}

void DeferredSubmitQueue::failTasks(const ProxySubBatch::FailureSelector& selector) {
  std::vector<ProxySubBatch::DeferredSubmit> all;
  {
    const std::lock_guard lock(state_->mutex);
    all.reserve(state_->waiting.size());
    for (const auto& [when, deferred] : state_->waiting) all.push_back(deferred);
  }
  for (const ProxySubBatch::DeferredSubmit& deferred : all)
    deferred.batch->failDeferred(deferred, selector);
}

void DeferredSubmitQueue::cancelAll() {
  failTasks([](const Request&) { return FailureReason::kCanceled; });
}

}  // namespace moonquake::faultproxy
