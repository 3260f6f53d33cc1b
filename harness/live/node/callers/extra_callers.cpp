#include "harness/live/node/callers/extra_callers.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>

#include "harness/live/node/callers/checked_reader.h"
#include "harness/live/node/callers/shared_batch.h"

namespace moonquake::live {

struct ExtraCallers::Step {
  std::string_view name;
  int weight = 0;
  void (*take)(ExtraCallers& node, Caller& caller) = nullptr;
};

class ExtraCallers::Caller {
 public:
  Caller(ExtraCallers& node, std::uint64_t seed)
      : random(seed),
        reader(node.context_, node.handles_),
        node_(node),
        batch_(node.context_, node.buffers_, node.handles_) {}

  void start() {
    thread_ = std::jthread([this](const std::stop_token& token) {
      stop = token;
      callerLoop();
    });
  }

  void wake(Duration interval) {
    const std::scoped_lock lock(mutex_);
    interval_ = interval;
    changed_.notify_one();
  }

  void takeLastSteps() {
    const std::scoped_lock lock(mutex_);
    takes_last_steps_ = true;
    changed_.notify_one();
  }

  void join() { thread_ = {}; }

  Caller& anyCaller() { return *node_.callers_[random.below(node_.callers_.size())]; }

  /// If all threads used one batch, one that is delayed under its lock would hold up the others.
  SharedBatch& pickBatch() {
    return random.percent(node_.percent_shared_) ? node_.callers_.front()->batch_ : batch_;
  }

  Random random;
  std::stop_token stop;
  CheckedReader reader;

 private:
  void callerLoop() {
    pthread_setname_np(pthread_self(), "extra caller");
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return interval_ || takes_last_steps_; })) {
      const bool last = takes_last_steps_;
      const Duration interval = std::exchange(interval_, std::nullopt).value_or(Duration(0));
      lock.unlock();
      if (last) return lastSteps();
      // Some come late, to meet the work that the others have given the engine's threads.
      if (random.percent(40)) std::this_thread::sleep_for(interval / (2 << random.below(7)));
      takeSteps(random.oneOf({1, 1, 2, 2, 4}));
      lock.lock();
    }
  }

  void lastSteps() {
    takeSteps(random.oneOf({1, 2, 4}));
    if (!stop.stop_requested() && random.percent(10))
      node_.context_.engine().shutdown(node_.context_.track("shutdown", [](const Status&) {}));
  }

  void takeSteps(int count) {
    for (; count > 0 && !stop.stop_requested(); --count) {
      const Step& step = *random.pick(node_.steps_);
      node_.context_.trackBlocking(step.name, [&] { step.take(node_, *this); });
    }
  }

  ExtraCallers& node_;
  SharedBatch batch_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Duration> interval_;  ///< It is set while the thread is due to wake.
  bool takes_last_steps_ = false;
  std::jthread thread_;
};

ExtraCallers::ExtraCallers(TransferEngine& engine, std::size_t threads, std::uint64_t seed,
                           BreachHandler on_breach)
    : context_(engine, std::move(on_breach)),
      random_(seed),
      percent_shared_(random_.oneOf({10, 50, 100})) {
  drawSteps();
  while (callers_.size() < threads)
    callers_.push_back(std::make_unique<Caller>(*this, random_.next()));
  for (const auto& caller : callers_) caller->start();
}

ExtraCallers::~ExtraCallers() = default;

// Each run favours a few kinds of step, and seldom takes some others. Two calls of those kinds then
// meet far more often than in an even mix.
void ExtraCallers::drawSteps() {
  using Node = ExtraCallers;
  static constexpr auto kSteps = std::to_array<Step>({
      {"a change of registration", 8, [](Node& n, Caller& c) { n.buffers_.rotate(c.random); }},
      {"a contested change of registration", 4,
       [](Node& n, Caller& c) { n.buffers_.toggleContested(c.random); }},
      {"an allocation", 1, [](Node& n, Caller&) { n.buffers_.allocateAndFree(); }},
      {"an opening", 6, [](Node& n, Caller& c) { n.handles_.open(c.random); }},
      {"an opening by name", 3, [](Node& n, Caller& c) { n.handles_.openNamed(c.random); }},
      {"a look-up", 4, [](Node& n, Caller& c) { n.handles_.lookUp(c.random); }},
      {"a submission", 14, [](Node&, Caller& c) { c.pickBatch().submit(c.random); }},
      {"a poll", 6, [](Node&, Caller& c) { c.pickBatch().poll(c.random); }},
      {"a cancellation", 3, [](Node&, Caller& c) { c.pickBatch().cancel(c.random); }},
      {"freeing a batch", 3, [](Node&, Caller& c) { c.pickBatch().replace(c.random); }},
      {"a read", 10, [](Node&, Caller& c) { c.reader.read(c.random, c.stop); }},
      {"a cancellation", 2, [](Node&, Caller& c) { c.anyCaller().reader.cancel(); }},
      {"transferSync", 1,
       [](Node&, Caller& c) {
         if (c.random.percent(20)) c.reader.readBackToBack(c.random, c.stop);
       }},
      {"a notification", 4, [](Node& n, Caller& c) { n.notifications_.send(c.random); }},
      {"receiveNotification", 4, [](Node& n, Caller& c) { n.notifications_.receive(c.random); }},
      {"a report", 1,
       [](Node& n, Caller&) {
         std::vector<NicReport> nics;
         n.context_.engine().metricsReader()();
         std::ignore = n.context_.engine().getNicReports(nics);
       }},
  });
  for (const Step& step : kSteps)
    steps_.insert(steps_.end(), step.weight * random_.oneOf<std::size_t>({1, 4, 4, 4, 16}), &step);
}

void ExtraCallers::wake(Duration interval) {
  for (const auto& caller : callers_) caller->wake(interval);
}

std::string ExtraCallers::unfinishedCall() const {
  if (std::string call = context_.oldestCall(); !call.empty()) return call;
  return context_.engine().metricsReader()().pending_tasks > 0 ? "submitTransfer" : "";
}

void ExtraCallers::shutDownEngine(StatusCallback done) {
  for (const auto& caller : callers_) caller->takeLastSteps();
  std::this_thread::sleep_for(std::chrono::microseconds(1 << random_.below(10)));
  context_.engine().shutdown([this, done = std::move(done)](const Status& status) {
    if (status.ok()) buffers_.onShutDown();
    done(status);
  });
}

void ExtraCallers::stop() {
  for (const auto& caller : callers_) caller->join();
  buffers_.checkAllUntouched();
}

}  // namespace moonquake::live
