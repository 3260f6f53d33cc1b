#include "harness/live/node/resource_counter.h"

#include <moonquake/forwarding_verbs.h>

#include <utility>

#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::live {
namespace {

// Counts one object while it lives. The operations are relaxed, so that counting does not
// synchronise threads and hide a race from ThreadSanitizer.
class CountGuard {
 public:
  explicit CountGuard(ResourceCounter::Count& count) : count_(count) {
    count_.fetch_add(1, std::memory_order_relaxed);
  }
  ~CountGuard() { count_.fetch_sub(1, std::memory_order_relaxed); }
  CountGuard(const CountGuard&) = delete;
  CountGuard& operator=(const CountGuard&) = delete;

 private:
  ResourceCounter::Count& count_;
};

template <typename Interface>
struct CountedWrapper : Interface {
  CountedWrapper(ResourceCounter::Count& count, std::unique_ptr<Interface> wrapped)
      : guard(count), inner(std::move(wrapped)) {}

  CountGuard guard;
  std::unique_ptr<Interface> inner;
};

struct CountedTimer final : CountedWrapper<Timer> {
  using CountedWrapper::CountedWrapper;
  void arm(TimePoint when) override { inner->arm(when); }
  void cancel() override { inner->cancel(); }
};

struct CountedStream final : CountedWrapper<Stream> {
  using CountedWrapper::CountedWrapper;
  void setHandler(Closure on_ready) override { inner->setHandler(std::move(on_ready)); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return inner->read(buffers);
  }
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    return inner->write(buffers);
  }
};

struct CountedListener final : CountedWrapper<Listener> {
  using CountedWrapper::CountedWrapper;
  std::uint16_t port() const override { return inner->port(); }
  std::string boundHost() const override { return inner->boundHost(); }
};

class CountingExecutor final : public ForwardingExecutor {
 public:
  CountingExecutor(ResourceCounter& counter, std::shared_ptr<Env> inner, std::string_view name)
      : ForwardingExecutor(std::move(inner), name), counter_(counter), guard_(counter.executors) {}
  ~CountingExecutor() override { inner_->stop(); }

  std::unique_ptr<Timer> makeTimer(Closure handler) override {
    return std::make_unique<CountedTimer>(counter_.timers, inner_->makeTimer(std::move(handler)));
  }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    auto count = [this, on_accept = std::move(on_accept)](std::unique_ptr<Stream> stream) {
      on_accept(std::make_unique<CountedStream>(counter_.streams, std::move(stream)));
    };
    std::unique_ptr<Listener> inner;
    Status status = inner_->listen(address, purpose, std::move(count), inner);
    if (status.ok())
      listener = std::make_unique<CountedListener>(counter_.listeners, std::move(inner));
    return status;
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return std::make_unique<CountedStream>(counter_.streams, inner_->connect(address, purpose));
  }

 private:
  ResourceCounter& counter_;
  CountGuard guard_;
};

class CountingEnv final : public ForwardingEnv {
 public:
  CountingEnv(ResourceCounter& counter, std::shared_ptr<Env> inner)
      : ForwardingEnv(std::move(inner)), counter_(counter) {}

  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<CountingExecutor>(counter_, inner_, name);
  }

 private:
  ResourceCounter& counter_;
};

class CountingVerbs final : public ForwardingVerbs {
 public:
  CountingVerbs(ResourceCounter& counter, std::shared_ptr<Verbs> inner,
                std::vector<std::string> devices)
      : ForwardingVerbs(std::move(inner)), counter_(counter), devices_(std::move(devices)) {}

  std::vector<std::string> deviceNames() override { return devices_; }
  std::unique_ptr<Watch> watchCq(ibv_cq* cq, Executor& executor, Closure handler) override {
    return count(ForwardingVerbs::watchCq(cq, executor, std::move(handler)));
  }
  std::unique_ptr<Watch> watchDevice(ibv_context* context, Executor& executor,
                                     Closure handler) override {
    return count(ForwardingVerbs::watchDevice(context, executor, std::move(handler)));
  }

 private:
  std::unique_ptr<Watch> count(std::unique_ptr<Watch> watch) {
    if (!watch) return nullptr;
    return std::make_unique<CountedWrapper<Watch>>(counter_.watches, std::move(watch));
  }

  ResourceCounter& counter_;
  std::vector<std::string> devices_;
};

}  // namespace

std::shared_ptr<Env> ResourceCounter::wrap(std::shared_ptr<Env> env) {
  return std::make_shared<CountingEnv>(*this, std::move(env));
}

std::shared_ptr<Verbs> ResourceCounter::wrap(std::shared_ptr<Verbs> verbs,
                                             std::vector<std::string> devices) {
  return std::make_shared<CountingVerbs>(*this, std::move(verbs), std::move(devices));
}

}  // namespace moonquake::live
