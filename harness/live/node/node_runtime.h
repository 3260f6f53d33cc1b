// Everything that a node's engine runs on: its Env, Verbs and CUDA, with their fault decorators and
// the controls that faults use.
#pragma once

#include <moonquake/engine.h>
#include <moonquake/fault_verbs.h>
#include <moonquake/soft_fabric.h>

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <span>

#include "engine/util/transport_types.h"
#include "faultproxy/rpc/fault_agent.h"
#include "faultproxy/rpc/server.h"
#include "faultproxy/soft_rdma/cm/cm_router.h"
#include "faultproxy/soft_rdma/device/extra_verbs.h"
#include "harness/live/node/gpu_slot_allocator.h"
#include "harness/live/node/node_streams.h"
#include "harness/live/node/resource_counter.h"
#include "harness/live/protocol/node_config.h"
#include "harness/process/process_usage.h"
#include "harness/workload/history_records.h"

namespace moonquake::live {

class RemoteTransportFaults;

class NodeRuntime {
 public:
  NodeRuntime(const LiveNodeConfig& node_config, rpc::Server& rpc, const NodeForkHooks& fork_hooks);

  NodeStreams& streams() { return streams_; }
  rpc::FaultAgent& faultAgent() { return fault_agent_; }
  EngineOptions engineOptions();
  SoftRdmaOptions softDeviceOptions() const;
  /// Returns the software device without its faults, costs and counts, or null if there is none.
  std::shared_ptr<Verbs> sysfsVerbs() const;
  /// Returns the calls that `Verbs` lacks, of the software device or the real ones.
  std::shared_ptr<ExtraVerbs> extraVerbs() const;
  /// Returns what the software device's connection manager needs, or nothing if there is no device.
  soft::CmNetwork cmNetwork() const;

  /// Sets the transports on which a fault is active.
  void setHookedTransports(TransportMask hooked);
  /// Sets whether a fault on socket calls is active.
  void setSocketsHooked(bool hooked) { sockets_hooked_.store(hooked, std::memory_order_relaxed); }
  GpuSlotAllocation allocateGpuSlots(std::size_t size) { return gpu_allocator_.allocate(size); }
  void memoryFreed(std::span<const std::byte> memory);

  /// Acknowledges the harness's heartbeat once each executor has run.
  void heartbeat();
  harness::NodeResourceCounts countResources() const;
  /// Counts the resources that remain after the engine has been destroyed.
  harness::NodeResourceCounts countLeakedResources();
  /// That many watched device contexts are not the engine's to close. Thread-safe.
  void excuseContexts(std::size_t count) { excused_contexts_ = count; }

 private:
  std::shared_ptr<SoftRdma> device() const { return fabric_->device(); }
  void log(LogLevel level, std::string_view line);
  std::shared_ptr<SoftFabric> joinFabric();
  std::shared_ptr<Verbs> makeVerbs();
  std::shared_ptr<Env> makeEnv();

  const LiveNodeConfig& node_config_;
  rpc::Server& rpc_;
  const NodeForkHooks& fork_hooks_;
  std::size_t inherited_heap_ = harness::processUsage().heap_bytes;
  ResourceCounter counter_;
  GpuSlotAllocator gpu_allocator_;
  std::shared_ptr<HostTableEnv> base_env_;
  std::shared_ptr<SoftFabric> fabric_;
  NodeStreams streams_;
  std::atomic<bool> sockets_hooked_ = false;
  std::shared_ptr<Env> env_;
  std::map<TransportType, std::shared_ptr<RemoteTransportFaults>> transport_faults_;
  std::shared_ptr<rpc::RemoteVerbsFaults> verbs_faults_;
  std::shared_ptr<FaultVerbs> verbs_;
  std::shared_ptr<Verbs> hardware_verbs_;  ///< It wraps `verbs_`.
  rpc::FaultAgent fault_agent_;
  std::unique_ptr<Executor> proxy_executor_;
  std::atomic<std::size_t> excused_contexts_ = 0;
};

}  // namespace moonquake::live
