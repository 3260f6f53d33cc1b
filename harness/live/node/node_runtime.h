// All that a node's engine runs on, with the levers that faults pull.
#pragma once

#include <moonquake/engine.h>
#include <moonquake/fault_verbs.h>
#include <moonquake/soft_fabric.h>

#include <map>
#include <memory>
#include <span>

#include "engine/util/transport_types.h"
#include "harness/live/node/gpu_slot_allocator.h"
#include "harness/live/node/network_fault_injector.h"
#include "harness/live/node/resource_counter.h"
#include "harness/live/protocol/node_config.h"
#include "harness/process/process_usage.h"
#include "harness/workload/history_records.h"

namespace moonquake::live {

class TransportQuestions;
class Uplink;
class VerbsQuestions;

/// The kinds of operation on which a fault is in force.
struct Hooked {
  TransportMask transports = 0;
  bool verbs = false;

  bool operator==(const Hooked&) const = default;
};

class Rig {
 public:
  Rig(const Boot& boot, Uplink& uplink, const Inheritance& inheritance);

  Network& network() { return network_; }
  EngineOptions engineOptions();

  void setHooked(Hooked hooked);
  /// Asks the harness about each QP.
  std::size_t tearDownQps(QpTeardown how);
  void releaseCompletions() { verbs_->releaseCompletions(); }
  DeviceSlots allocateSlots(std::size_t size) { return device_memory_.allocate(size); }
  void memoryFreed(std::span<const std::byte> memory);

  // As SoftRdma's, and only with it.
  void setPortUp(std::size_t nic, bool up, bool silent) { device()->setPortUp(nic, up, silent); }
  void setFailed(std::size_t nic, bool failed) { device()->setFailed(nic, failed); }
  void changeGid(std::size_t nic, const SoftGid& gid) { device()->changeGid(nic, gid); }
  std::size_t overrunCqs(std::size_t nic) { return device()->overrunCqs(nic); }

  /// Tells the harness when each executor has had a turn.
  void catchUp();
  harness::Holdings count() const;
  /// What is left, once the engine has been destroyed.
  harness::Holdings countLeft();

 private:
  std::shared_ptr<SoftRdma> device() const { return fabric_->device(); }
  std::shared_ptr<SoftFabric> joinFabric();
  std::shared_ptr<Verbs> makeVerbs();

  const Boot& boot_;
  Uplink& uplink_;
  const Inheritance& inheritance_;
  std::size_t inherited_heap_ = harness::footprint().heap_bytes;
  Census census_;
  DeviceMemory device_memory_;
  std::shared_ptr<SiteEnv> site_;
  std::shared_ptr<SoftFabric> fabric_;
  Network network_;
  std::shared_ptr<Env> env_;
  std::map<TransportType, std::shared_ptr<TransportQuestions>> transport_questions_;
  std::shared_ptr<VerbsQuestions> verbs_questions_;
  std::shared_ptr<FaultVerbs> verbs_;
  std::unique_ptr<Executor> proxy_executor_;
};

}  // namespace moonquake::live
