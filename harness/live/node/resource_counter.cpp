#include "harness/live/node/resource_counter.h"

#include <moonquake/forwarding_verbs.h>

#include <utility>

#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::live {
namespace {

// Relaxed, so that counting orders no threads and hides no race from ThreadSanitizer.
class Mark {
 public:
  explicit Mark(Census::Count& count) : count_(count) {
    count_.fetch_add(1, std::memory_order_relaxed);
  }
  ~Mark() { count_.fetch_sub(1, std::memory_order_relaxed); }
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;

 private:
  Census::Count& count_;
};

template <typename Interface>
struct Counted : Interface {
  Counted(Census::Count& count, std::unique_ptr<Interface> its_inner)
      : mark(count), inner(std::move(its_inner)) {}

  Mark mark;
  std::unique_ptr<Interface> inner;
};

struct CountedTimer final : Counted<Timer> {
  using Counted::Counted;
  void arm(TimePoint when) override { inner->arm(when); }
  void cancel() override { inner->cancel(); }
};

struct CountedStream final : Counted<Stream> {
  using Counted::Counted;
  void setHandler(Closure on_ready) override { inner->setHandler(std::move(on_ready)); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return inner->read(buffers);
  }
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    return inner->write(buffers);
  }
};

struct CountedListener final : Counted<Listener> {
  using Counted::Counted;
  std::uint16_t port() const override { return inner->port(); }
  std::string boundHost() const override { return inner->boundHost(); }
};

class CountingExecutor final : public ForwardingExecutor {
 public:
  CountingExecutor(Census& census, std::shared_ptr<Env> inner, std::string_view name)
      : ForwardingExecutor(std::move(inner), name), census_(census), mark_(census.executors) {}
  ~CountingExecutor() override { inner_->stop(); }

  std::unique_ptr<Timer> makeTimer(Closure handler) override {
    return std::make_unique<CountedTimer>(census_.timers, inner_->makeTimer(std::move(handler)));
  }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    auto count = [this, on_accept = std::move(on_accept)](std::unique_ptr<Stream> stream) {
      on_accept(std::make_unique<CountedStream>(census_.streams, std::move(stream)));
    };
    std::unique_ptr<Listener> inner;
    Status status = inner_->listen(address, purpose, std::move(count), inner);
    if (status.ok())
      listener = std::make_unique<CountedListener>(census_.listeners, std::move(inner));
    return status;
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return std::make_unique<CountedStream>(census_.streams, inner_->connect(address, purpose));
  }

 private:
  Census& census_;
  Mark mark_;
};

class CountingEnv final : public ForwardingEnv {
 public:
  CountingEnv(Census& census, std::shared_ptr<Env> inner)
      : ForwardingEnv(std::move(inner)), census_(census) {}

  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<CountingExecutor>(census_, inner_, name);
  }

 private:
  Census& census_;
};

class CountingVerbs final : public ForwardingVerbs {
 public:
  CountingVerbs(Census& census, std::shared_ptr<Verbs> inner, std::vector<std::string> devices)
      : ForwardingVerbs(std::move(inner)), census_(census), devices_(std::move(devices)) {}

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
    return std::make_unique<Counted<Watch>>(census_.watches, std::move(watch));
  }

  Census& census_;
  std::vector<std::string> devices_;
};

}  // namespace

std::shared_ptr<Env> Census::wrap(std::shared_ptr<Env> env) {
  return std::make_shared<CountingEnv>(*this, std::move(env));
}

std::shared_ptr<Verbs> Census::wrap(std::shared_ptr<Verbs> verbs,
                                    std::vector<std::string> devices) {
  return std::make_shared<CountingVerbs>(*this, std::move(verbs), std::move(devices));
}

}  // namespace moonquake::live
