#include "faultproxy/common/event_notifier.h"

#include <mutex>
#include <utility>

namespace moonquake {

/// The handler and its executor, shared between a notifier and its watch. The executor may be
/// destroyed as soon as the watch is, so it is used only under the mutex.
struct EventNotifier::HandlerBinding {
  std::mutex mutex;
  Executor* executor = nullptr;
  std::weak_ptr<Closure> handler;
};

class EventNotifier::Subscription final : public Watch {
 public:
  Subscription(std::shared_ptr<HandlerBinding> binding, Executor& executor, Closure handler)
      : binding_(std::move(binding)), handler_(std::make_shared<Closure>(std::move(handler))) {
    binding_->executor = &executor;
    binding_->handler = handler_;
  }

  ~Subscription() override {
    const std::lock_guard lock(binding_->mutex);
    binding_->executor = nullptr;
  }

 private:
  std::shared_ptr<HandlerBinding> binding_;
  std::shared_ptr<Closure> handler_;
};

std::unique_ptr<Watch> EventNotifier::watch(Executor& executor, Closure handler) {
  binding_ = std::make_shared<HandlerBinding>();
  auto subscription = std::make_unique<Subscription>(binding_, executor, std::move(handler));
  if (pending_) notify();
  return subscription;
}

bool EventNotifier::watched() const {
  if (!binding_) return false;
  const std::lock_guard lock(binding_->mutex);
  return binding_->executor != nullptr;
}

void EventNotifier::notify() {
  pending_ = true;
  if (!binding_) return;
  const std::lock_guard lock(binding_->mutex);
  if (binding_->executor == nullptr) return;
  pending_ = false;
  binding_->executor->post([weak = binding_->handler] {
    if (const auto handler = weak.lock()) (*handler)();
  });
}

}  // namespace moonquake
