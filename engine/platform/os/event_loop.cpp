#include "engine/platform/os/event_loop.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "engine/platform/os/caller_progress.h"
#include "engine/platform/os/polled_sources.h"
#include "engine/platform/os/socket_stream.h"
#include "engine/platform/os/spin_waiter.h"
#include "engine/util/mutex.h"

namespace moonquake::os {
namespace {

thread_local bool on_loop_thread = false;

// Asio delivers a completion that is already queued even if its object is then cancelled or
// destroyed. So each object keeps its handler in a shared state, to which completions hold only a
// weak pointer. Locking that pointer also keeps the handler alive while it destroys its own object.

class AsioTimer final : public Timer {
 public:
  AsioTimer(asio::io_context& io, Closure handler)
      : timer_(io), state_(std::make_shared<HandlerState>(HandlerState{std::move(handler)})) {}

  void arm(TimePoint when) override {
    timer_.expires_at(when);
    timer_.async_wait(
        [weak = std::weak_ptr(state_), generation = ++state_->generation](asio::error_code) {
          if (const auto state = weak.lock(); state && state->generation == generation)
            state->handler();
        });
  }

  void cancel() override {
    ++state_->generation;
    timer_.cancel();
  }

 private:
  struct HandlerState {
    Closure handler;
    std::uint64_t generation = 0;
  };

  asio::steady_timer timer_;
  std::shared_ptr<HandlerState> state_;
};

// Asio's epoll set is edge-triggered, and drops an edge that arrives while nothing waits. But Asio
// registers the descriptor again for each first wait, and the kernel then reports its current
// state.
class AsioReadinessWatch final : public ReadinessWatch {
 public:
  using AsioDescriptor = asio::posix::stream_descriptor;

  AsioReadinessWatch(AsioDescriptor descriptor, Closure handler)
      : descriptor_(std::move(descriptor)),
        state_(std::make_shared<HandlerState>(HandlerState{std::move(handler)})) {}
  ~AsioReadinessWatch() override { descriptor_.release(); }

  void awaitReadable() override { await(AsioDescriptor::wait_read, &HandlerState::awaits_read); }
  void awaitWritable() override { await(AsioDescriptor::wait_write, &HandlerState::awaits_write); }

 private:
  struct HandlerState {
    Closure handler;
    bool awaits_read = false;
    bool awaits_write = false;
  };

  void await(AsioDescriptor::wait_type type, bool HandlerState::* awaits) {
    if (std::exchange(*state_.*awaits, true)) return;
    descriptor_.async_wait(type, [weak = std::weak_ptr(state_), awaits](asio::error_code) {
      const auto state = weak.lock();
      if (!state) return;
      *state.*awaits = false;
      state->handler();
    });
  }

  AsioDescriptor descriptor_;
  std::shared_ptr<HandlerState> state_;
};

class AsioHostLookup final : public Watch {
 public:
  using Resolver = asio::ip::tcp::resolver;

  AsioHostLookup(asio::io_context& io, const Address& address, EventLoop::ResolveHandler on_done)
      : resolver_(io), handler_(std::make_shared<EventLoop::ResolveHandler>(std::move(on_done))) {
    resolver_.async_resolve(
        address.host, std::to_string(address.port), Resolver::numeric_service,
        [weak = std::weak_ptr(handler_)](asio::error_code, const Resolver::results_type& results) {
          std::vector<SocketAddress> found;
          for (const auto& result : results) {
            const asio::ip::tcp::endpoint endpoint = result.endpoint();
            found.emplace_back(endpoint.data(), endpoint.size());
          }
          if (const auto handler = weak.lock()) (*handler)(std::move(found));
        });
  }

 private:
  Resolver resolver_;
  std::shared_ptr<EventLoop::ResolveHandler> handler_;
};

class ReadableWatch final : public Watch {
 public:
  static std::unique_ptr<Watch> create(EventLoop& loop, int fd, Closure handler) {
    auto watch = std::make_unique<ReadableWatch>();
    watch->readiness_ = loop.watchReadiness(fd, [&self = *watch, fd, handler = std::move(handler)] {
      if (!hungUp(fd)) self.readiness_->awaitReadable();
      handler();
    });
    if (!watch->readiness_) return nullptr;
    watch->readiness_->awaitReadable();
    return watch;
  }

 private:
  // A descriptor that has hung up, such as an unplugged RDMA device's, is always ready and would
  // spin the loop.
  static bool hungUp(int fd) {
    pollfd query{.fd = fd, .events = POLLRDHUP};
    return ::poll(&query, 1, 0) > 0;
  }

  std::unique_ptr<ReadinessWatch> readiness_;
};

class AsioEventLoop final : public EventLoop {
 public:
  AsioEventLoop(Env& env, std::string_view name)
      : env_(env), name_(name.substr(0, kMaxThreadNameLength)) {}
  ~AsioEventLoop() override { stop(); }

  void start() override {
    const MutexLock thread_lock(thread_mutex_);
    const MutexLock lock(mutex_);
    if (state_ != RunState::kNew) return;
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), name_.c_str());
      on_loop_thread = true;
      const auto keep_running = asio::make_work_guard(io_);
      for (SpinWaiter waiter; !io_.stopped(); caller_progress_.parkIfRequested()) {
        waiter.wait([this] { return caller_progress_.handoverRequested() || pollOne(); },
                    [this] {
                      polled_sources_.prepareToSleep();
                      io_.run_one();
                    });
      }
    });
    state_ = RunState::kRunning;
  }

  void stop() override {
    // These are destroyed outside the locks, since a destructor may post.
    std::vector<Closure> never_run;
    const MutexLock thread_lock(thread_mutex_);
    {
      const MutexLock lock(mutex_);
      if (state_ == RunState::kRunning) {
        state_ = RunState::kStopping;
        scheduleBatch();
      } else {
        state_ = RunState::kStopped;
        never_run.swap(posted_);
      }
    }
    if (thread_.joinable()) thread_.join();
  }

  void post(Closure closure) override {
    const MutexLock lock(mutex_);
    if (state_ == RunState::kStopped) return;
    posted_.push_back(std::move(closure));
    scheduleBatch();
  }

  bool borrowThread(const std::function<bool()>& done) override {
    on_loop_thread = true;
    const bool finished = caller_progress_.runOnCaller([this] { return pollOne(); }, done);
    on_loop_thread = false;
    return finished;
  }

  std::unique_ptr<Watch> pollWhileSpinning(const std::function<bool()>& poll,
                                           const Closure& before_sleep) override {
    return polled_sources_.add(poll, before_sleep);
  }

  std::unique_ptr<Timer> makeTimer(Closure handler) override {
    return std::make_unique<AsioTimer>(io_, std::move(handler));
  }

  Status listen(const Address& address, Purpose /*purpose*/, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    // This call is synchronous, so the DNS lookup cannot move to another thread. The cache at least
    // keeps a running loop from blocking on a name at which it has listened before.
    std::vector<SocketAddress>& cached = listen_address_cache_[address.host];
    if (cached.empty() || !onLoopThread()) cached = resolveForListen(address.host);
    return listenOn(*this, env_, address, cached, std::move(on_accept), listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return connectStream(*this, address, purpose);
  }

  std::unique_ptr<Watch> watchReadable(int fd, Closure handler) override {
    return ReadableWatch::create(*this, fd, std::move(handler));
  }

  std::unique_ptr<ReadinessWatch> watchReadiness(int fd, Closure on_ready) override {
    AsioReadinessWatch::AsioDescriptor descriptor(io_);
    asio::error_code error;
    if (descriptor.assign(fd, error)) {
      errno = error.value();
      return nullptr;
    }
    return std::make_unique<AsioReadinessWatch>(std::move(descriptor), std::move(on_ready));
  }

  std::unique_ptr<Watch> resolve(const Address& address, ResolveHandler on_done) override {
    return std::make_unique<AsioHostLookup>(io_, address, std::move(on_done));
  }

  std::unique_ptr<Watch> lookUpHost(const std::string& host, HostHandler on_done) override {
    return resolve({host}, [on_done = std::move(on_done)](const std::vector<SocketAddress>& found) {
      std::vector<std::string> addresses(found.size());
      std::ranges::transform(found, addresses.begin(), &SocketAddress::host);
      on_done(addresses);
    });
  }

 private:
  enum class RunState : std::uint8_t { kNew, kRunning, kStopping, kStopped };
  static constexpr std::size_t kMaxThreadNameLength = 15;

  // Runs at most one handler. Polled sources and Asio take turns to go first, so neither starves.
  bool pollOne() {
    if (polled_sources_.empty() || io_.stopped()) return io_.poll_one() > 0;
    sources_first_ = !sources_first_;
    if (sources_first_) return polled_sources_.pollOne() || io_.poll_one() > 0;
    return io_.poll_one() > 0 || polled_sources_.pollOne();
  }

  void scheduleBatch() REQUIRES(mutex_) {
    if (!std::exchange(batch_scheduled_, true)) asio::post(io_, [this] { runBatch(); });
  }

  // Closures that a batch posts wait for the next batch, so that timers and sockets run in between.
  void runBatch() {
    {
      const MutexLock lock(mutex_);
      batch_.swap(posted_);
    }
    for (Closure& closure : batch_) std::exchange(closure, nullptr)();
    batch_.clear();

    const MutexLock lock(mutex_);
    batch_scheduled_ = false;
    if (!posted_.empty()) return scheduleBatch();
    if (state_ != RunState::kStopping) return;
    state_ = RunState::kStopped;
    io_.stop();
  }

  Env& env_;
  const std::string name_;
  asio::io_context io_{1};
  CallerProgress caller_progress_;
  PolledSources polled_sources_;
  bool sources_first_ = false;
  std::vector<Closure> batch_;
  std::map<std::string, std::vector<SocketAddress>> listen_address_cache_;

  Mutex thread_mutex_;  ///< It is taken before `mutex_`, and never by the loop.
  std::thread thread_ GUARDED_BY(thread_mutex_);

  Mutex mutex_;
  RunState state_ GUARDED_BY(mutex_) = RunState::kNew;
  std::vector<Closure> posted_ GUARDED_BY(mutex_);
  bool batch_scheduled_ GUARDED_BY(mutex_) = false;
};

}  // namespace

std::unique_ptr<EventLoop> EventLoop::create(Env& env, std::string_view name) {
  return std::make_unique<AsioEventLoop>(env, name);
}

bool EventLoop::onLoopThread() { return on_loop_thread; }

}  // namespace moonquake::os
