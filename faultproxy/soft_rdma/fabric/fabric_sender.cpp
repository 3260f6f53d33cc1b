#include "faultproxy/soft_rdma/fabric/fabric_sender.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace moonquake::soft {
namespace {

// A port that outruns its peer is slowed, so that acknowledgements do not wait behind a whole
// window. It is never stopped, since it may serve other peers, and at this rate trains stay whole.
constexpr std::size_t kSlowAboveBytes = 256 << 10;
constexpr std::size_t kSlowPicosecondsPerByte = 1400;

constexpr TimePoint kAtOnce = TimePoint::min();

}  // namespace

Departures::Departures(std::shared_ptr<Env> env, std::string fabric, Closure wake)
    : env_(std::move(env)),
      fabric_(std::move(fabric)),
      wake_(std::move(wake)),
      faults_([this](const SoftPacket& packet) { dispatch(packet); }) {}

TimePoint Departures::send(SoftPacket packet) {
  const std::lock_guard lock(mutex_);
  if (!wake_) return kAtOnce;
  if (faults_.passesAll()) return dispatch(std::move(packet));
  faults_.arrive(std::move(packet), env_->now());
  wake_();
  return kAtOnce;
}

TimePoint Departures::dispatch(SoftPacket packet) {
  Outlet& outlet = outlets_[nicOf(packet.destination)];
  if (outlet.backlog.empty()) {
    if (outlet.socket && sendTrain(outlet.socket, packet)) return kAtOnce;
    wake_();
  }
  const Duration slowed(packet.wireBytes() * kSlowPicosecondsPerByte / 1000);
  if (!outlet.backlog.push({std::move(packet)})) ++overflows_;
  return outlet.backlog.bytes() > kSlowAboveBytes ? env_->now() + slowed : kAtOnce;
}

std::uint64_t Departures::overflows() {
  const std::lock_guard lock(mutex_);
  return overflows_ + faults_.overflows();
}

bool Departures::idle() {
  const std::lock_guard lock(mutex_);
  const auto waits = [](const auto& entry) { return !entry.second.backlog.empty(); };
  return !faults_.keepsAny() && std::ranges::none_of(outlets_, waits);
}

Arrivals::FaultId Departures::add(const LinkFault& fault) {
  const std::lock_guard lock(mutex_);
  return faults_.add(fault);
}

void Departures::remove(Arrivals::FaultId id) {
  const std::lock_guard lock(mutex_);
  faults_.remove(id);
}

std::uint64_t Departures::hits(Arrivals::FaultId id) {
  const std::lock_guard lock(mutex_);
  return faults_.hits(id);
}

TimePoint Departures::release() {
  const std::lock_guard lock(mutex_);
  return faults_.release(env_->now());
}

void Departures::watch(std::vector<pollfd>& fds) {
  const std::lock_guard lock(mutex_);
  watched_.clear();
  for (auto& [gid, outlet] : outlets_) {
    const short events = outlet.backlog.empty() ? 0 : POLLOUT;
    fds.push_back({.fd = outlet.socket.get(), .events = events});
    watched_.push_back(&outlet);
  }
}

void Departures::serve(std::span<const pollfd> polled) {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < polled.size(); ++i) {
    if (polled[i].revents == POLLOUT) {
      watched_[i]->flush();
    } else if (polled[i].revents != 0) {
      watched_[i]->socket = OwnedFd();
    }
  }
  // What waits for a NIC that has gone reaches its successor, if there is one by now, or vanishes.
  for (auto next = outlets_.begin(); next != outlets_.end();) {
    auto& [gid, outlet] = *next;
    const bool stays = outlet.socket || (!outlet.backlog.empty() && dial(gid, outlet));
    next = stays ? std::next(next) : outlets_.erase(next);
  }
}

void Departures::cut() {
  const std::lock_guard lock(mutex_);
  wake_ = nullptr;
  outlets_.clear();
}

bool Departures::dial(const SoftGid& gid, Outlet& outlet) {
  outlet.socket = connectTo(fabric_, gid);
  if (outlet.socket) {
    outlet.flush();
    return true;
  }
  const int error = errno;
  if (error != ECONNREFUSED && std::exchange(reported_error_, error) != error) {
    env_->log(LogLevel::kWarning, "the software RDMA device drops packets, as it cannot connect: " +
                                      std::generic_category().message(error));
  }
  return false;
}

void Departures::Outlet::flush() {
  while (!backlog.empty() && sendTrain(socket, backlog.front().packet)) backlog.pop();
}

}  // namespace moonquake::soft
