// For tests: an Env whose executors all run on the caller's thread, in virtual time.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace moonquake::soft::testing {

class VirtualTimeEnv final : public Env {
 public:
  void runFor(Duration duration) {
    const TimePoint end = now_ + duration;
    while (!events_.empty() && events_.begin()->first.first <= end) runNext();
    now_ = end;
  }

  std::uint64_t handlersRun() const { return handlers_run_; }
  const std::vector<std::string>& logLines() const { return log_lines_; }

  TimePoint now() override { return now_; }
  std::uint64_t random() override { return ++random_; }
  std::unique_ptr<Executor> makeExecutor(std::string_view) override {
    return std::make_unique<VirtualExecutor>(*this);
  }
  bool mayBlock() override { return false; }
  void log(LogLevel, std::string_view line) override { log_lines_.emplace_back(line); }

  using EventKey = std::pair<TimePoint, std::uint64_t>;

  EventKey schedule(TimePoint when, Closure closure) {
    const EventKey key{std::max(when, now_), ++scheduled_};
    events_.emplace(key, std::move(closure));
    return key;
  }

 private:
  class VirtualTimer final : public Timer {
   public:
    VirtualTimer(VirtualTimeEnv& env, Closure handler) : env_(env), handler_(std::move(handler)) {}
    ~VirtualTimer() override { env_.events_.erase(key_); }

    void arm(TimePoint when) override {
      cancel();
      key_ = env_.schedule(when, handler_);
    }
    void cancel() override { env_.events_.erase(key_); }

   private:
    VirtualTimeEnv& env_;
    Closure handler_;
    EventKey key_;
  };

  class VirtualExecutor final : public Executor {
   public:
    explicit VirtualExecutor(VirtualTimeEnv& env) : env_(env) {}
    ~VirtualExecutor() override { drain(); }

    void start() override {}
    void stop() override { drain(); }
    void post(Closure closure) override {
      ++posted_;
      env_.schedule(env_.now_, [this, run = std::move(closure)] {
        --posted_;
        run();
      });
    }
    std::unique_ptr<Timer> makeTimer(Closure handler) override {
      return std::make_unique<VirtualTimer>(env_, std::move(handler));
    }

    Status listen(const Address&, Purpose, AcceptHandler, std::unique_ptr<Listener>&) override {
      return Status::NotImplemented("this Env has no streams");
    }
    std::unique_ptr<Stream> connect(const Address&, Purpose) override { return nullptr; }
    std::unique_ptr<Watch> watchReadable(int, Closure) override { return nullptr; }

   private:
    void drain() {
      while (posted_ > 0) env_.runNext();
    }

    VirtualTimeEnv& env_;
    int posted_ = 0;
  };

  void runNext() {
    const auto next = events_.extract(events_.begin());
    now_ = next.key().first;
    ++handlers_run_;
    next.mapped()();
  }

  TimePoint now_;
  std::map<EventKey, Closure> events_;
  std::uint64_t scheduled_ = 0;
  std::uint64_t handlers_run_ = 0;
  std::uint64_t random_ = 0;
  std::vector<std::string> log_lines_;
};

}  // namespace moonquake::soft::testing
