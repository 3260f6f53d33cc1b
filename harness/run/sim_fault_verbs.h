// The FaultVerbs of a simulated process, in which a call that stops the NIC from touching memory
// takes effect only when it returns.
//
// A simulated thread that has slept runs ahead of the simulation's clock (see `SimProcess::now`).
// If its destroy_qp took effect at once, an engine that does not wait for the call would go
// unnoticed. So whether such a call fails is decided at once, and its effect is scheduled for the
// thread's own time.
#pragma once

#include <moonquake/fault_verbs.h>
#include <moonquake/forwarding_verbs.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>

#include "harness/sim/event_scheduler.h"
#include "harness/sim/sim_process.h"

namespace moonquake::harness {

class SimFaultVerbs final : public ForwardingVerbs {
 public:
  /// `lasting_memory` stays mapped for the whole run.
  SimFaultVerbs(std::shared_ptr<sim::SimProcess> process, std::shared_ptr<VerbsFaults> faults,
                std::span<const std::byte> lasting_memory);

  FaultVerbs& faultVerbs() const { return static_cast<FaultVerbs&>(inner()); }
  /// Gives every call that is still in progress its effect now.
  void finishCalls();
  /// Does that for the deregistrations within `memory`. Call it as the application begins to
  /// unregister the memory. A thread that is already at work on it, such as one that undoes a
  /// refused registration, would hold a lock for which that call waits, and no simulated lock
  /// waits.
  void finishCallsWithin(std::span<const std::byte> memory);
  /// Whether what the device reports as misuse at this moment is only due to a postponed effect.
  bool excusesMisuse() const { return excuses_misuse_; }

  int closeDevice(ibv_context* context) override;
  int deallocPd(ibv_pd* pd) override;
  ibv_mr* regMr(ibv_pd* pd, void* addr, std::size_t length, int access) override;
  ibv_mr* regDmabufMr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                      int fd, int access) override;
  int deregMr(ibv_mr* mr) override;
  int destroyCq(ibv_cq* cq) override;
  ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attr) override;
  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override;
  int queryQp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) override;
  int destroyQp(ibv_qp* qp) override;

 private:
  class FaultGate;

  struct Placement {
    const ibv_context* context = nullptr;
    std::uint64_t address = 0;  ///< It is 0 for a QP.
  };
  struct PendingCall {
    const void* object = nullptr;
    Placement placement;
    std::function<int()> call;
  };

  SimFaultVerbs(std::shared_ptr<sim::SimProcess> process, const std::shared_ptr<FaultGate>& gate,
                std::span<const std::byte> lasting_memory);

  ibv_mr* addRegion(ibv_mr* mr, std::uint64_t address);
  int callOnReturn(const void* object, const std::function<int()>& call);
  void finishIf(const std::function<bool(TimePoint, const PendingCall&)>& selects);
  /// An object's next call, and the destruction of what it depends on, cannot wait for the clock.
  void finishCallsOn(const void* object);
  void finishCallsIn(const ibv_context* context);

  const std::shared_ptr<sim::SimProcess> process_;
  const std::shared_ptr<FaultGate> gate_;
  const std::span<const std::byte> lasting_memory_;
  /// The QPs, and the MRs of lasting memory. Only calls on these are postponed.
  std::unordered_map<const void*, Placement> placements_;
  std::multimap<TimePoint, PendingCall> pending_;
  sim::Alarm alarm_;
  bool excuses_misuse_ = false;
};

}  // namespace moonquake::harness
