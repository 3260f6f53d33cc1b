#include "faultproxy/soft_rdma/preload/idle_timer.h"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string_view>
#include <utility>

#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::preload {
namespace {

/// Asio sleeps this long when it has no timer, or none that is due sooner.
constexpr std::chrono::seconds kIdleSleep = std::chrono::minutes(5);

/// Reaches a distant time in steps, so that its loop never looks idle meanwhile.
class SteppedTimer final : public Timer {
 public:
  SteppedTimer(Env& env, Executor& executor, Closure handler)
      : env_(env), inner_(executor.makeTimer([this, handler = std::move(handler)] {
          if (step_end_ < due_) return arm(due_);
          handler();
        })) {}

  void arm(TimePoint when) override {
    due_ = when;
    step_end_ = std::min<TimePoint>(when, env_.now() + kIdleSleep / 2);
    inner_->arm(step_end_);
  }
  void cancel() override { inner_->cancel(); }

 private:
  Env& env_;
  TimePoint due_{};
  TimePoint step_end_{};
  std::unique_ptr<Timer> inner_;
};

class SteppedExecutor final : public ForwardingExecutor {
 public:
  using ForwardingExecutor::ForwardingExecutor;

  std::unique_ptr<Timer> makeTimer(Closure handler) override {
    return std::make_unique<SteppedTimer>(*inner_env_, *inner_, std::move(handler));
  }
  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    return inner_->listen(address, purpose, std::move(on_accept), listener);
  }
  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return inner_->connect(address, purpose);
  }
};

class SteppedEnv final : public ForwardingEnv {
 public:
  using ForwardingEnv::ForwardingEnv;

  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<SteppedExecutor>(inner_, name);
  }
};

}  // namespace

std::shared_ptr<Env> deviceEnv() { return std::make_shared<SteppedEnv>(Env::system()); }

// The linker sends this library's calls of timerfd_settime here.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap_timerfd_settime(int fd, int flags, const itimerspec* value, itimerspec* old) {
  const itimerspec disarmed{};
  const bool idle = flags == 0 && value->it_value.tv_sec == kIdleSleep.count();
  return static_cast<int>(syscall(SYS_timerfd_settime, fd, flags, idle ? &disarmed : value, old));
}

}  // namespace moonquake::preload
