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
#include "engine/platform/os/socket_listener.h"
#include "engine/platform/os/socket_stream.h"
#include "engine/platform/os/spin_waiter.h"
#include "engine/util/mutex.h"

namespace moonquake::os {
namespace {

thread_local bool on_loop_thread = false;

// Asio delivers a completion that is already queued even if its object is then cancelled or
// destroyed. So each object keeps its handler in a shared state, to which completions hold only a
// weak pointer. Locked, that also keeps the handler alive while it destroys its own object.

class AsioTimer final : public Timer {
 public:
  AsioTimer(asio::io_context& io, Closure handler)
      : timer_(io), state_(std::make_shared<State>(State{std::move(handler)})) {}

  void arm(TimePoint when) override {
    timer_.expires_at(when);
    timer_.async_wait([weak = std::weak_ptr(state_), arming = ++state_->arming](asio::error_code) {
      if (const auto state = weak.lock(); state && state->arming == arming) state->handler();
    });
  }

  void cancel() override {
    ++state_->arming;
    timer_.cancel();
  }

 private:
  struct State {
    Closure handler;
    std::uint64_t arming = 0;
  };

  asio::steady_timer timer_;
  std::shared_ptr<State> state_;
};

// Asio's epoll set is edge-triggered, and forgets an edge that finds no wait. But it registers the
// descriptor anew for each first wait, at which the kernel reports its present state.
class AsioReadiness final : public Readiness {
 public:
  using Descriptor = asio::posix::stream_descriptor;

  AsioReadiness(Descriptor descriptor, Closure handler)
      : descriptor_(std::move(descriptor)),
        state_(std::make_shared<State>(State{std::move(handler)})) {}
  ~AsioReadiness() override { descriptor_.release(); }

  void awaitReadable() override { await(Descriptor::wait_read, &State::awaits_read); }
  void awaitWritable() override { await(Descriptor::wait_write, &State::awaits_write); }

 private:
  struct State {
    Closure handler;
    bool awaits_read = false;
    bool awaits_write = false;
  };

  void await(Descriptor::wait_type type, bool State::* awaits) {
    if (std::exchange(*state_.*awaits, true)) return;
    descriptor_.async_wait(type, [weak = std::weak_ptr(state_), awaits](asio::error_code) {
      const auto state = weak.lock();
      if (!state) return;
      *state.*awaits = false;
      state->handler();
    });
  }

  Descriptor descriptor_;
  std::shared_ptr<State> state_;
};

class AsioLookup final : public Watch {
 public:
  using Resolver = asio::ip::tcp::resolver;

  AsioLookup(asio::io_context& io, const Address& address, EventLoop::ResolveHandler on_done)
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
    watch->readiness_ = loop.track(fd, [&self = *watch, fd, handler = std::move(handler)] {
      if (!hungUp(fd)) self.readiness_->awaitReadable();
      handler();
    });
    if (!watch->readiness_) return nullptr;
    watch->readiness_->awaitReadable();
    return watch;
  }

 private:
  // Such a descriptor, as an unplugged RDMA device's, is ready for ever and would spin the loop.
  static bool hungUp(int fd) {
    pollfd query{.fd = fd, .events = POLLRDHUP};
    return ::poll(&query, 1, 0) > 0;
  }

  std::unique_ptr<Readiness> readiness_;
};

class AsioLoop final : public EventLoop {
 public:
  AsioLoop(Env& env, std::string_view name) : env_(env), name_(name.substr(0, kLongestName)) {}
  ~AsioLoop() override { stop(); }

  void start() override {
    const Lock thread_lock(thread_mutex_);
    const Lock lock(mutex_);
    if (state_ != State::kNew) return;
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), name_.c_str());
      on_loop_thread = true;
      const auto keep_running = asio::make_work_guard(io_);
      for (Spinner spinner; !io_.stopped(); relief_.standByIfAsked()) {
        spinner.wait([this] { return relief_.asked() || io_.poll_one() > 0; },
                     [this] { io_.run_one(); });
      }
    });
    state_ = State::kRunning;
  }

  void stop() override {
    std::vector<Closure> never_run;  // Destroyed under no lock, since that may post.
    const Lock thread_lock(thread_mutex_);
    {
      const Lock lock(mutex_);
      if (state_ == State::kRunning) {
        state_ = State::kStopping;
        scheduleBatch();
      } else {
        state_ = State::kStopped;
        never_run.swap(posted_);
      }
    }
    if (thread_.joinable()) thread_.join();
  }

  void post(Closure closure) override {
    const Lock lock(mutex_);
    if (state_ == State::kStopped) return;
    posted_.push_back(std::move(closure));
    scheduleBatch();
  }

  bool borrowThread(const std::function<bool()>& done) override {
    on_loop_thread = true;
    const bool finished = relief_.help([this] { return io_.poll_one() > 0; }, done);
    on_loop_thread = false;
    return finished;
  }

  std::unique_ptr<Timer> makeTimer(Closure handler) override {
    return std::make_unique<AsioTimer>(io_, std::move(handler));
  }

  Status listen(const Address& address, Purpose /*purpose*/, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    // The answer is due at once, so the look-up cannot move to another thread. A running loop at
    // least never waits for a name at which it has listened before.
    std::vector<SocketAddress>& known = listened_at_[address.host];
    if (known.empty() || !onLoopThread()) known = lookUpToListen(address.host);
    return listenOn(*this, env_, address, known, std::move(on_accept), listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return connectStream(*this, address, purpose);
  }

  std::unique_ptr<Watch> watchReadable(int fd, Closure handler) override {
    return ReadableWatch::create(*this, fd, std::move(handler));
  }

  std::unique_ptr<Readiness> track(int fd, Closure on_ready) override {
    AsioReadiness::Descriptor descriptor(io_);
    asio::error_code error;
    if (descriptor.assign(fd, error)) {
      errno = error.value();
      return nullptr;
    }
    return std::make_unique<AsioReadiness>(std::move(descriptor), std::move(on_ready));
  }

  std::unique_ptr<Watch> resolve(const Address& address, ResolveHandler on_done) override {
    return std::make_unique<AsioLookup>(io_, address, std::move(on_done));
  }

  std::unique_ptr<Watch> lookUpHost(const std::string& host, HostHandler on_done) override {
    return resolve({host}, [on_done = std::move(on_done)](const std::vector<SocketAddress>& found) {
      std::vector<std::string> addresses(found.size());
      std::ranges::transform(found, addresses.begin(), &SocketAddress::host);
      on_done(addresses);
    });
  }

 private:
  enum class State : std::uint8_t { kNew, kRunning, kStopping, kStopped };
  static constexpr std::size_t kLongestName = 15;

  void scheduleBatch() REQUIRES(mutex_) {
    if (!std::exchange(batch_scheduled_, true)) asio::post(io_, [this] { runBatch(); });
  }

  // What a batch posts waits for the next, so that timers and sockets get their turn in between.
  void runBatch() {
    {
      const Lock lock(mutex_);
      batch_.swap(posted_);
    }
    for (Closure& closure : batch_) std::exchange(closure, nullptr)();
    batch_.clear();

    const Lock lock(mutex_);
    batch_scheduled_ = false;
    if (!posted_.empty()) return scheduleBatch();
    if (state_ != State::kStopping) return;
    state_ = State::kStopped;
    io_.stop();
  }

  Env& env_;
  const std::string name_;
  asio::io_context io_{1};
  Relief relief_;
  std::vector<Closure> batch_;
  std::map<std::string, std::vector<SocketAddress>> listened_at_;

  Mutex thread_mutex_;  ///< Taken before `mutex_`, and never by the loop.
  std::thread thread_ GUARDED_BY(thread_mutex_);

  Mutex mutex_;
  State state_ GUARDED_BY(mutex_) = State::kNew;
  std::vector<Closure> posted_ GUARDED_BY(mutex_);
  bool batch_scheduled_ GUARDED_BY(mutex_) = false;
};

}  // namespace

std::unique_ptr<EventLoop> EventLoop::create(Env& env, std::string_view name) {
  return std::make_unique<AsioLoop>(env, name);
}

bool EventLoop::onLoopThread() { return on_loop_thread; }

}  // namespace moonquake::os
