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

/// What `moonquake.testing` puts under engines: a fault proxy around each transport and, if `rails`
/// is not 0, a software RDMA device. It is thread-safe. A bad argument throws
/// std::invalid_argument.
class FaultInjectionLayer : public std::enable_shared_from_this<FaultInjectionLayer> {
 public:
  FaultInjectionLayer(std::size_t rails, const std::string& fabric);
  ~FaultInjectionLayer();

  /// Returns the options for one engine, which keep this object alive.
  EngineOptions engineOptions();
  void addMetricsReader(MetricsReader reader);

  void setRail(std::size_t rail, bool up, bool silent);
  /// Sets the policy of all transports with that name, including those that are created later.
  void setPolicy(const std::string& transport, const FaultPolicy& policy);
  /// Returns each counter, summed over all engines on this layer.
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
