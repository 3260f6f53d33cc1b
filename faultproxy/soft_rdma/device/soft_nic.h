// One NIC of the software device: its port, the objects created on it, and the faults that affect
// them all.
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

class SoftCq;
class SoftContext;
class SoftMr;
class SoftQp;

class SoftNic {
 public:
  SoftNic(DeviceState& state, std::size_t index);

  const std::string& name() const { return name_; }
  ibv_device* device() { return &device_; }
  ibv_device_attr attributes() const;
  DeviceState& deviceState() const { return state_; }
  SoftPort& port() { return port_; }
  QpScheduler& scheduler() { return scheduler_; }

  // Each object registers itself in one of these for as long as it exists.
  std::vector<SoftContext*>& contexts() { return contexts_; }
  std::vector<SoftCq*>& cqs() { return cqs_; }
  ResourceNumberTable<SoftMr>& regions() { return regions_; }
  ResourceNumberTable<SoftQp>& qps() { return qps_; }

  void receive(const SoftPacket& packet);

  /// A CQ overruns in the middle of some QP's processing, so `finishCall` fails its QPs afterwards.
  void noteCqError() { cq_error_pending_ = true; }
  /// Must end every call that changed a QP or a CQ. It fails the QPs of overrun CQs, and wakes the
  /// scheduler.
  void finishCall();

  void setPortUp(bool up, bool silent);
  void changeGid(const SoftGid& gid);
  std::size_t overrunCqs();
  bool failed() const { return failed_; }
  void setFailed(bool failed);

 private:
  void runScheduler();
  void raisePortEvent(ibv_event_type type);

  DeviceState& state_;
  std::string name_;
  ibv_device device_{};
  SoftPort port_;
  QpScheduler scheduler_;
  std::vector<SoftContext*> contexts_;
  std::vector<SoftCq*> cqs_;
  ResourceNumberTable<SoftMr> regions_;
  ResourceNumberTable<SoftQp> qps_;
  bool cq_error_pending_ = false;
  bool failed_ = false;
};

}  // namespace moonquake::soft
