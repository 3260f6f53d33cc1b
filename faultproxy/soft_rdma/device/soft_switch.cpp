#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <mutex>
#include <utility>

namespace moonquake {
namespace {

constexpr std::int64_t kPicosecondsPerByte = 80;  // 100 Gb/s.

/// The wire on which all hosts send to the switch. They share ownership, so it may outlive the
/// switch.
class WireToSwitch final : public SoftWire {
 public:
  WireToSwitch(std::shared_ptr<Env> env, std::function<void(SoftPacket)> forward)
      : env_(std::move(env)), forward_(std::move(forward)) {}

  TimePoint send(SoftPacket packet) override {
    const Duration busy(static_cast<std::int64_t>(packet.wireBytes()) * kPicosecondsPerByte / 1000);
    const std::lock_guard lock(mutex_);
    if (forward_) forward_(std::move(packet));
    return env_->now() + busy;
  }

  void disconnect() {
    const std::lock_guard lock(mutex_);
    forward_ = nullptr;
  }

 private:
  std::shared_ptr<Env> env_;
  std::mutex mutex_;
  std::function<void(SoftPacket)> forward_;
};

class SoftSwitchImpl final : public SoftSwitch {
 public:
  explicit SoftSwitchImpl(std::shared_ptr<Env> env)
      : env_(std::move(env)),
        executor_(env_->makeExecutor("soft-switch")),
        wire_(std::make_shared<WireToSwitch>(env_, [this](SoftPacket packet) {
          executor_->post([this, train = std::move(packet)]() mutable { deliver(train); });
        })) {
    executor_->start();
  }

  ~SoftSwitchImpl() override {
    wire_->disconnect();
    executor_->stop();
  }

  std::shared_ptr<SoftRdma> addHost(SoftRdmaOptions options) override {
    auto host = SoftRdma::create(env_, wire_, std::move(options));
    const std::lock_guard lock(mutex_);
    return hosts_.emplace_back(std::move(host));
  }

  void setFilter(Filter filter) override {
    const std::lock_guard lock(mutex_);
    filter_ = std::move(filter);
  }

 private:
  /// Every host is offered the packet, since a host's GID can change without the switch being told.
  void deliver(SoftPacket& packet) {
    std::unique_lock lock(mutex_);
    if (filter_ && !filter_(packet)) return;
    const std::vector<std::shared_ptr<SoftRdma>> hosts = hosts_;
    lock.unlock();
    for (const auto& host : hosts) host->receive(packet);
  }

  std::shared_ptr<Env> env_;
  std::unique_ptr<Executor> executor_;
  std::shared_ptr<WireToSwitch> wire_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<SoftRdma>> hosts_;
  Filter filter_;
};

}  // namespace

std::shared_ptr<SoftSwitch> SoftSwitch::create(std::shared_ptr<Env> env) {
  return std::make_shared<SoftSwitchImpl>(std::move(env));
}

}  // namespace moonquake
