#include <fmt/core.h>
#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_fabric.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/fabric/fabric_sender.h"
#include "faultproxy/soft_rdma/fabric/link_fault_injector.h"
#include "faultproxy/soft_rdma/fabric/packet_socket.h"

namespace moonquake {
namespace soft {
namespace {

/// Trains read from one peer before the others have their turn.
constexpr int kTrainsPerTurn = 16;
/// A listener stays readable while there is no descriptor to accept with.
constexpr Duration kAcceptRest = std::chrono::milliseconds(10);

class Fabric final : public SoftFabric {
 public:
  Fabric(std::shared_ptr<Env> env, std::string_view name, SoftRdmaOptions options)
      : env_(std::move(env)),
        doorbell_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
        departures_(std::make_shared<Departures>(env_, std::string(name), [this] { wake(); })),
        arrivals_([this](const SoftPacket& packet) { device_->receive(packet); }) {
    if (!doorbell_) throw std::system_error(errno, std::generic_category(), "eventfd");
    for (const SoftGid& gid : options.gids) {
      if (listeners_.emplace_back(listenAs(name, gid))) continue;
      const std::error_code error(errno, std::generic_category());
      throw std::system_error(
          error, fmt::format("soft{} cannot join \"{}\"", listeners_.size() - 1, name));
    }
    device_ = SoftRdma::create(env_, departures_, std::move(options));
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "soft-fabric");
      while (!stopping_) turn();
    });
  }

  ~Fabric() override {
    stopping_ = true;
    wake();
    thread_.join();
    departures_->cut();
  }

  std::shared_ptr<SoftRdma> device() override { return device_; }

  FaultId add(const LinkFault& fault) override {
    const std::lock_guard lock(mutex_);
    const FaultId id = arrivals_.add(fault);
    if (fault.also_sent) {
      LinkFault outward = fault;
      outward.seed = ~fault.seed;
      outward_ids_[id] = departures_->add(outward);
    }
    return id;
  }

  void remove(FaultId id) override {
    const std::lock_guard lock(mutex_);
    arrivals_.remove(id);
    if (outward_ids_.contains(id)) departures_->remove(outward_ids_.at(id));
    wake();
  }

  std::uint64_t hits(FaultId id) const override {
    const std::lock_guard lock(mutex_);
    const bool outward = outward_ids_.contains(id);
    return arrivals_.hits(id) + (outward ? departures_->hits(outward_ids_.at(id)) : 0);
  }

  std::uint64_t overflows() const override {
    const std::uint64_t unsent = departures_->overflows();
    const std::lock_guard lock(mutex_);
    return unsent + arrivals_.overflows();
  }

  bool drain(Duration at_most) override {
    for (const TimePoint end = env_->now() + at_most; !departures_->idle();) {
      if (env_->now() >= end) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return true;
  }

 private:
  void wake() { eventfd_write(doorbell_.get(), 1); }

  void turn() {
    const TimePoint now = env_->now();
    const bool accepting = now >= accept_from_;
    fds_.assign(1, {doorbell_.get(), POLLIN});
    for (const OwnedFd& inlet : inlets_) fds_.push_back({inlet.get(), POLLIN});
    for (const OwnedFd& listener : listeners_) {
      fds_.push_back({accepting ? listener.get() : -1, POLLIN});
    }
    departures_->watch(fds_);
    await(std::min(release_at_, accepting ? kNever : accept_from_), now);

    auto next = fds_.cbegin();
    if (eventfd_t rings = 0; (next++)->revents != 0) eventfd_read(doorbell_.get(), &rings);
    for (OwnedFd& inlet : inlets_) {
      if ((next++)->revents != 0) read(inlet);
    }
    for (const OwnedFd& listener : listeners_) {
      if ((next++)->revents != 0) accept(listener);
    }
    std::erase_if(inlets_, [](const OwnedFd& inlet) { return !inlet; });
    {
      const std::lock_guard lock(mutex_);
      release_at_ = arrivals_.release(env_->now());
    }
    release_at_ = std::min(release_at_, departures_->release());
    departures_->serve({next, fds_.cend()});
  }

  void await(TimePoint until, TimePoint now) {
    const std::int64_t wait = (std::max(until, now) - now).count();
    const timespec timeout{wait / 1'000'000'000, wait % 1'000'000'000};
    ppoll(fds_.data(), fds_.size(), until == kNever ? nullptr : &timeout, nullptr);
  }

  void read(OwnedFd& inlet) {
    for (int count = 0; count < kTrainsPerTurn; ++count) {
      SoftPacket packet;
      const TrainReader::Result result = reader_.read(inlet, packet);
      if (result == TrainReader::kEnd) inlet = OwnedFd();
      if (result != TrainReader::kTrain) return;
      const std::lock_guard lock(mutex_);
      arrivals_.arrive(std::move(packet), env_->now());
    }
  }

  void accept(const OwnedFd& listener) {
    OwnedFd accepted = acceptFrom(listener);
    if (!accepted) {
      if (errno != EAGAIN && errno != EACCES) accept_from_ = env_->now() + kAcceptRest;
      return;
    }
    // This may be a sender's successor. What the dead sent comes first.
    for (OwnedFd& inlet : inlets_) {
      pollfd hangup{.fd = inlet.get()};
      if (poll(&hangup, 1, 0) != 1) continue;
      while (inlet) read(inlet);
    }
    inlets_.push_back(std::move(accepted));
  }

  const std::shared_ptr<Env> env_;
  const OwnedFd doorbell_;
  const std::shared_ptr<Departures> departures_;
  std::shared_ptr<SoftRdma> device_;
  /// Held while a train is delivered, so that none slips past a fault that has been added.
  mutable std::mutex mutex_;
  Arrivals arrivals_;
  std::map<FaultId, FaultId> outward_ids_;
  std::atomic<bool> stopping_ = false;

  // The thread's own.
  std::vector<OwnedFd> listeners_;
  std::vector<OwnedFd> inlets_;
  std::vector<pollfd> fds_;
  TrainReader reader_;
  TimePoint release_at_ = kNever;
  TimePoint accept_from_{};
  std::thread thread_;
};

}  // namespace
}  // namespace soft

std::shared_ptr<SoftFabric> SoftFabric::join(std::shared_ptr<Env> env, std::string_view name,
                                             SoftRdmaOptions options) {
  if (name.size() > soft::kMaxFabricName) {
    throw std::invalid_argument(
        fmt::format("a fabric's name has at most {} bytes, and \"{}\" has {}", soft::kMaxFabricName,
                    name, name.size()));
  }
  return std::make_shared<soft::Fabric>(std::move(env), name, std::move(options));
}

}  // namespace moonquake
