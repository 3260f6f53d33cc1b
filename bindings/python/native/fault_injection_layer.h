#pragma once

#include <moonquake/engine.h>
#include <moonquake/fault_proxy_transport.h>
#include <moonquake/soft_fabric.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// What `moonquake.testing` puts under engines: a fault proxy round each transport and, if it has
/// rails, a software RDMA device. Thread-safe. A wrong argument throws std::invalid_argument.
class FaultHost : public std::enable_shared_from_this<FaultHost> {
 public:
  FaultHost(std::size_t rails, const std::string& fabric);
  ~FaultHost();

  /// For one engine, which keeps this alive.
  EngineOptions options();
  void count(MetricsReader reader);

  void setRail(std::size_t rail, bool up, bool silent);
  /// For the transports of that name, now and later.
  void setPolicy(const std::string& transport, const FaultPolicy& policy);
  /// Sums over its engines.
  std::map<std::string, std::uint64_t> counters() const;

 private:
  std::shared_ptr<Transport> wrap(TransportType type, std::shared_ptr<Transport> inner);

  const std::size_t rails_;
  const std::uint32_t fork_depth_;
  std::shared_ptr<SoftFabric> fabric_;
  mutable Mutex mutex_;
  std::map<TransportType, FaultPolicy> policies_ GUARDED_BY(mutex_);
  std::multimap<TransportType, std::weak_ptr<FaultProxyTransport>> proxies_ GUARDED_BY(mutex_);
  std::vector<MetricsReader> readers_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
