#include "bindings/python/native/fault_injection_layer.h"

#include <fmt/core.h>

#include <new>
#include <stdexcept>
#include <system_error>

#include "bindings/common/start_arguments.h"
#include "engine/platform/os/fork_depth.h"

namespace moonquake::bindings {
namespace {

constexpr std::size_t kMaxRails = 16;
constexpr std::uint16_t kMaxHosts = 1024;

/// Joins the fabric with the first host number that no other process has taken.
std::shared_ptr<SoftFabric> joinFabric(std::size_t rails, const std::string& name) {
  if (rails == 0) return nullptr;
  if (rails > kMaxRails) {
    throw std::invalid_argument(fmt::format("{} rails is past the limit of {}", rails, kMaxRails));
  }
  for (std::uint16_t host = 0;; ++host) {
    SoftRdmaOptions device_options{.seed = Env::system()->random()};
    for (std::size_t rail = 0; rail < rails; ++rail)
      device_options.gids.push_back(softGid(host, rail));
    try {
      return SoftFabric::join(Env::system(), name, std::move(device_options));
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::address_in_use || host + 1 == kMaxHosts) throw;
    }
  }
}

}  // namespace

FaultInjectionLayer::FaultInjectionLayer(std::size_t rails, const std::string& fabric)
    : rails_(rails), fork_depth_(forkDepth()), fabric_(joinFabric(rails, fabric)) {}

FaultInjectionLayer::~FaultInjectionLayer() {
  if (forkDepth() == fork_depth_) return;
  // A forked child lacks the device's threads and shares its sockets with the parent, so it leaks
  // the fabric and does not destroy it.
  [[maybe_unused]] const auto* leaked =
      new (std::nothrow) std::shared_ptr<SoftFabric>(std::move(fabric_));
}

EngineOptions FaultInjectionLayer::engineOptions() {
  return {.verbs = fabric_ ? fabric_->device() : nullptr,
          .wrap_transport = [self = shared_from_this()](TransportType type, auto inner) {
            return self->wrap(type, std::move(inner));
          }};
}

std::shared_ptr<Transport> FaultInjectionLayer::wrap(TransportType type,
                                                     std::shared_ptr<Transport> inner) {
  const MutexLock lock(mutex_);
  auto proxy = std::make_shared<FaultProxyTransport>(std::move(inner), policies_[type]);
  proxies_.emplace(type, proxy);
  return proxy;
}

void FaultInjectionLayer::addMetricsReader(MetricsReader reader) {
  const MutexLock lock(mutex_);
  readers_.push_back(std::move(reader));
}

void FaultInjectionLayer::setRail(std::size_t rail, bool up, bool silent) {
  if (rail >= rails_) {
    throw std::invalid_argument(fmt::format("there is no rail {}: it has {}", rail, rails_));
  }
  fabric_->device()->setPortUp(rail, up, silent);
}

void FaultInjectionLayer::setPolicy(const std::string& transport, const FaultPolicy& policy) {
  TransportType type = UNSPEC;
  if (const Status status = parseProtocol(transport, type); !status.ok()) {
    throw std::invalid_argument(status.message());
  }
  const MutexLock lock(mutex_);
  policies_[type] = policy;
  for (auto [entry, end] = proxies_.equal_range(type); entry != end; ++entry) {
    if (const auto proxy = entry->second.lock()) proxy->resetPolicy(policy);
  }
}

std::map<std::string, std::uint64_t> FaultInjectionLayer::counters() const {
  std::map<std::string, std::uint64_t> totals;
  const MutexLock lock(mutex_);
  for (const MetricsReader& read : readers_) {
    const EngineMetrics metrics = read();
    for (const auto& [type, counts] : metrics.transports) {
      totals["transport_failovers"] += counts.failovers;
      totals[fmt::format("{}_bytes", toString(type))] += counts.reads.bytes + counts.writes.bytes;
    }
    for (const auto& [index, nic] : metrics.nics) {
      totals["rails_up"] += nic.rails_up;
      totals["rail_faults"] += nic.faults;
      totals["rail_failovers"] += nic.failovers;
    }
    for (const auto& [reason, tasks] : metrics.failed_tasks) totals["failed_attempts"] += tasks;
  }
  return totals;
}

}  // namespace moonquake::bindings
