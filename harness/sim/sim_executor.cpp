#include <string>
#include <utility>
#include <vector>

#include "harness/sim/run_queue.h"
#include "harness/sim/simulation.h"
#include "harness/sim/stream_network.h"
#include "harness/sim/streams.h"

namespace moonquake::sim {
namespace {

class SimTimer final : public Timer, private Resource {
 public:
  SimTimer(std::shared_ptr<RunQueue> queue, Closure handler)
      : Resource(queue->process(), &Census::timers),
        queue_(std::move(queue)),
        wakeup_(*queue_, std::move(handler)),
        alarm_(process().room().scheduler(), Priority::kMachine, [this] { wakeup_.request(); }) {
    queue_->checkAccess("Executor::makeTimer");
  }

  ~SimTimer() override { queue_->checkAccess("destroying a timer"); }

  void arm(TimePoint when) override {
    queue_->checkAccess("Timer::arm");
    // The clock must never jump to the end of time, where every sum overflows.
    if (when == TimePoint::max()) return cancel();
    wakeup_.cancel();
    alarm_.arm(when);
  }

  void cancel() override {
    queue_->checkAccess("Timer::cancel");
    wakeup_.cancel();
    alarm_.cancel();
  }

 private:
  std::shared_ptr<RunQueue> queue_;
  Wakeup wakeup_;
  Alarm alarm_;
};

/// A host's address is its name.
class SimLookup final : public Watch, private Resource {
 public:
  SimLookup(std::shared_ptr<RunQueue> queue, const std::string& name, HostHandler on_done)
      : Resource(queue->process(), nullptr),
        queue_(std::move(queue)),
        wakeup_(*queue_, [this, name, on_done = std::move(on_done)] {
          const Host* host = process().room().streams().resolve(process().host(), name);
          on_done(host == nullptr ? std::vector<std::string>() : std::vector{host->name()});
        }) {
    queue_->checkAccess("Executor::lookUpHost");
    wakeup_.request();
  }

 private:
  std::shared_ptr<RunQueue> queue_;
  Wakeup wakeup_;
};

class SimExecutor final : public Executor, private Resource {
 public:
  SimExecutor(Process& process, std::string_view name)
      : Resource(process, &Census::executors), queue_(std::make_shared<RunQueue>(process, name)) {}

  ~SimExecutor() override { queue_->retire(); }

  void start() override { queue_->start(); }
  void stop() override { queue_->stop(); }
  void post(Closure closure) override { queue_->post(std::move(closure)); }

  std::unique_ptr<Timer> makeTimer(Closure handler) override {
    return std::make_unique<SimTimer>(queue_, std::move(handler));
  }

  // A connection's traffic is of the purpose that its client gave.
  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    return listenOn(queue_, address, purpose, std::move(on_accept), listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return connectOn(queue_, address, purpose);
  }

  std::unique_ptr<Watch> lookUpHost(const std::string& host, HostHandler on_done) override {
    return std::make_unique<SimLookup>(queue_, host, std::move(on_done));
  }

  std::unique_ptr<Watch> watchReadable(int /*fd*/, Closure /*handler*/) override { return nullptr; }

 private:
  std::shared_ptr<RunQueue> queue_;
};

}  // namespace

std::unique_ptr<Executor> Process::makeExecutor(std::string_view name) {
  return std::make_unique<SimExecutor>(*this, name);
}

}  // namespace moonquake::sim
