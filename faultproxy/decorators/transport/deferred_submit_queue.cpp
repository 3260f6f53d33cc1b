#include "faultproxy/decorators/transport/deferred_submit_queue.h"

#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace moonquake::faultproxy {

/// Shared with posted closures, because the timer has to die on its executor.
struct DelayLine::State {
  State(Env& clock, Executor& runner) : env(clock), executor(runner) {}

  /// On the executor.
  void releaseDue() {
    std::unique_lock lock(mutex);
    while (!waiting.empty() && waiting.begin()->first <= env.now()) {
      // It stays listed meanwhile, so that `end` finds it and waits for its batch's lock.
      const auto due = waiting.begin();
      lock.unlock();
      due->second.batch->release(due->second);
      lock.lock();
      waiting.erase(due);
    }
    if (waiting.empty()) return;
    if (!timer) timer = executor.makeTimer([this] { releaseDue(); });
    timer->arm(waiting.begin()->first);
  }

  Env& env;
  Executor& executor;
  std::mutex mutex;
  std::multimap<TimePoint, ProxyBatch::Deferred> waiting;
  std::unique_ptr<Timer> timer;
};

DelayLine::DelayLine(Env& env, Executor& executor)
    : state_(std::make_shared<State>(env, executor)) {}

DelayLine::~DelayLine() {
  cancelAll();
  Executor& executor = state_->executor;
  executor.post([state = std::move(state_)] { state->timer.reset(); });
}

void DelayLine::add(Duration delay, ProxyBatch::Deferred deferred) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->waiting.emplace(state_->env.now() + delay, std::move(deferred));
  }
  state_->executor.post([state = state_] { state->releaseDue(); });
}

void DelayLine::end(const ProxyBatch::Verdict& verdict) {
  std::vector<ProxyBatch::Deferred> all;
  {
    const std::lock_guard lock(state_->mutex);
    all.reserve(state_->waiting.size());
    for (const auto& [when, deferred] : state_->waiting) all.push_back(deferred);
  }
  for (const ProxyBatch::Deferred& deferred : all) deferred.batch->end(deferred, verdict);
}

void DelayLine::cancelAll() {
  end([](const Request&) { return FailureReason::kCanceled; });
}

}  // namespace moonquake::faultproxy
