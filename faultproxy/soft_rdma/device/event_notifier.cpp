#include "faultproxy/soft_rdma/device/event_notifier.h"

#include <mutex>
#include <utility>

namespace moonquake::soft {

/// The executor may be destroyed as soon as its watch is, so it is used only under the mutex.
struct Waker::Line {
  std::mutex mutex;
  Executor* executor = nullptr;
  std::weak_ptr<Closure> handler;
};

class Waker::Subscription final : public Watch {
 public:
  Subscription(std::shared_ptr<Line> line, Executor& executor, Closure handler)
      : line_(std::move(line)), handler_(std::make_shared<Closure>(std::move(handler))) {
    line_->executor = &executor;
    line_->handler = handler_;
  }

  ~Subscription() override {
    const std::lock_guard lock(line_->mutex);
    line_->executor = nullptr;
  }

 private:
  std::shared_ptr<Line> line_;
  std::shared_ptr<Closure> handler_;
};

std::unique_ptr<Watch> Waker::watch(Executor& executor, Closure handler) {
  line_ = std::make_shared<Line>();
  auto subscription = std::make_unique<Subscription>(line_, executor, std::move(handler));
  if (missed_) wake();
  return subscription;
}

bool Waker::watched() const {
  if (!line_) return false;
  const std::lock_guard lock(line_->mutex);
  return line_->executor != nullptr;
}

void Waker::wake() {
  missed_ = true;
  if (!line_) return;
  const std::lock_guard lock(line_->mutex);
  if (line_->executor == nullptr) return;
  missed_ = false;
  line_->executor->post([weak = line_->handler] {
    if (const auto handler = weak.lock()) (*handler)();
  });
}

}  // namespace moonquake::soft
