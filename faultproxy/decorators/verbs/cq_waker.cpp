#include "faultproxy/decorators/verbs/cq_waker.h"

#include <utility>

namespace moonquake::faultproxy {
namespace {

void run(const std::weak_ptr<Closure>& handler) {
  if (const auto alive = handler.lock()) (*alive)();
}

}  // namespace

struct CqWaker::CqWatch final : Watch {
  ~CqWatch() override {
    if (!inner) return;
    const std::lock_guard lock(waker->mutex_);
    waker->executor_ = nullptr;
  }

  std::shared_ptr<CqWaker> waker;
  std::shared_ptr<Closure> handler;
  std::unique_ptr<Watch> inner;
};

std::unique_ptr<Watch> CqWaker::watch(Verbs& inner, ibv_cq* cq, Executor& executor,
                                      Closure handler) {
  auto watch = std::make_unique<CqWatch>();
  watch->waker = shared_from_this();
  watch->handler = std::make_shared<Closure>(std::move(handler));
  watch->inner = inner.watchCq(cq, executor, [this, weak = std::weak_ptr(watch->handler)] {
    {
      const std::lock_guard lock(mutex_);
      armed_ = false;
    }
    run(weak);
  });
  if (!watch->inner) return nullptr;

  const std::lock_guard lock(mutex_);
  executor_ = &executor;
  handler_ = watch->handler;
  return watch;
}

void CqWaker::arm() {
  const std::lock_guard lock(mutex_);
  armed_ = true;
}

void CqWaker::wake() {
  const std::lock_guard lock(mutex_);
  if (executor_ && std::exchange(armed_, false)) executor_->post([weak = handler_] { run(weak); });
}

}  // namespace moonquake::faultproxy
