// One device: its port, the objects made on it, and the faults that strike them all.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/device/device_state.h"
#include "faultproxy/soft_rdma/device/qp_scheduler.h"
#include "faultproxy/soft_rdma/device/resource_number_table.h"
#include "faultproxy/soft_rdma/device/soft_port.h"

namespace moonquake::soft {

class CompletionQueue;
class Context;
class MemoryRegion;
class QueuePair;

class Nic {
 public:
  Nic(Chassis& chassis, std::size_t index);

  const std::string& name() const { return name_; }
  ibv_device* device() { return &device_; }
  ibv_device_attr attributes() const;
  Chassis& chassis() const { return chassis_; }
  Port& port() { return port_; }
  Scheduler& scheduler() { return scheduler_; }

  // Each object enters itself here for as long as it exists.
  std::vector<Context*>& contexts() { return contexts_; }
  std::vector<CompletionQueue*>& cqs() { return cqs_; }
  Numbered<MemoryRegion>& regions() { return regions_; }
  Numbered<QueuePair>& qps() { return qps_; }

  void receive(const SoftPacket& packet);

  /// A CQ breaks in the middle of some QP's work, so its QPs are failed afterwards, by `settle`.
  void noteBrokenCq() { cq_broke_ = true; }
  /// Ends any call that changed a QP or a CQ.
  void settle();

  void setPortUp(bool up, bool silent);
  void changeGid(const SoftGid& gid);
  std::size_t overrunCqs();
  bool failed() const { return failed_; }
  void setFailed(bool failed);

 private:
  void service();
  void raisePortEvent(ibv_event_type type);

  Chassis& chassis_;
  std::string name_;
  ibv_device device_{};
  Port port_;
  Scheduler scheduler_;
  std::vector<Context*> contexts_;
  std::vector<CompletionQueue*> cqs_;
  Numbered<MemoryRegion> regions_;
  Numbered<QueuePair> qps_;
  bool cq_broke_ = false;
  bool failed_ = false;
};

}  // namespace moonquake::soft
