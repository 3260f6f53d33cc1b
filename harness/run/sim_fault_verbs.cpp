#include "harness/run/sim_fault_verbs.h"

#include <optional>
#include <utility>

#include "harness/sim/simulation.h"

namespace moonquake::harness {

/// Separates asking the faults about a call from making it.
class SimFaultVerbs::FaultGate final : public VerbsFaults {
 public:
  enum class Mode : std::uint8_t {
    kNormal,
    kAskOnly,  ///< A call that no fault fails is stopped all the same, with `kWouldSucceed`.
    kNoFaults,
  };
  static constexpr int kWouldSucceed = -1;

  FaultGate(std::shared_ptr<VerbsFaults> faults, const sim::SimProcess& process)
      : faults_(std::move(faults)), process_(process) {}

  int callIn(Mode mode, const std::function<int()>& call) {
    mode_ = mode;
    const int result = call();
    mode_ = Mode::kNormal;
    return result;
  }

  // The simulator still destroys a killed process's engine, in place of the kernel's clean-up, and
  // no fault may prevent that.
  int failCall(VerbsCall call, const VerbsSite& site) override {
    if (mode_ == Mode::kNoFaults || process_.killed()) return 0;
    const int error = faults_->failCall(call, site);
    return error == 0 && mode_ == Mode::kAskOnly ? kWouldSucceed : error;
  }
  ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) override {
    return faults_->failWork(work, site);
  }
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) override {
    return faults_->flipBit(work, site);
  }
  bool holdCompletion(const VerbsSite& site) override { return faults_->holdCompletion(site); }

 private:
  const std::shared_ptr<VerbsFaults> faults_;
  const sim::SimProcess& process_;
  Mode mode_ = Mode::kNormal;
};

SimFaultVerbs::SimFaultVerbs(std::shared_ptr<sim::SimProcess> process,
                             std::shared_ptr<VerbsFaults> faults,
                             std::span<const std::byte> lasting_memory)
    : SimFaultVerbs(process, std::make_shared<FaultGate>(std::move(faults), *process),
                    lasting_memory) {}

SimFaultVerbs::SimFaultVerbs(std::shared_ptr<sim::SimProcess> process,
                             const std::shared_ptr<FaultGate>& gate,
                             std::span<const std::byte> lasting_memory)
    : ForwardingVerbs(std::make_shared<FaultVerbs>(process->makeVerbs(), gate)),
      process_(std::move(process)),
      gate_(gate),
      lasting_memory_(lasting_memory),
      // This priority puts the effect before whatever the thread posted on returning.
      alarm_(process_->simulation().scheduler(), sim::EventPriority::kFault, [this] {
        const TimePoint now = process_->simulation().now();
        finishIf([now](TimePoint due, const PendingCall&) { return due <= now; });
      }) {}

int SimFaultVerbs::callOnReturn(const void* object, const std::function<int()>& call) {
  const auto placement = placements_.find(object);
  if (placement == placements_.end() || !process_->isAhead()) {
    finishCallsOn(object);
    return call();
  }
  // The faults are not asked about an object of a failed device, so such a call runs at once.
  const int error = gate_->callIn(FaultGate::Mode::kAskOnly, call);
  if (error == 0) {
    std::erase_if(pending_, [object](const auto& entry) { return entry.second.object == object; });
  }
  if (error != FaultGate::kWouldSucceed) return error;
  pending_.emplace(process_->now(), PendingCall{object, placement->second, call});
  alarm_.arm(pending_.begin()->first);
  return 0;
}

void SimFaultVerbs::finishIf(const std::function<bool(TimePoint, const PendingCall&)>& selects) {
  for (auto entry = pending_.begin(); entry != pending_.end();) {
    if (!selects(entry->first, entry->second)) {
      ++entry;
      continue;
    }
    gate_->callIn(FaultGate::Mode::kNoFaults, entry->second.call);
    entry = pending_.erase(entry);
  }
  if (!pending_.empty()) alarm_.arm(pending_.begin()->first);
}

void SimFaultVerbs::finishCalls() {
  finishIf([](TimePoint, const PendingCall&) { return true; });
}

void SimFaultVerbs::finishCallsWithin(std::span<const std::byte> memory) {
  finishIf([memory](TimePoint, const PendingCall& call) {
    return call.placement.address - reinterpret_cast<std::uintptr_t>(memory.data()) < memory.size();
  });
}

void SimFaultVerbs::finishCallsOn(const void* object) {
  finishIf([object](TimePoint, const PendingCall& call) { return call.object == object; });
}

void SimFaultVerbs::finishCallsIn(const ibv_context* context) {
  finishIf(
      [context](TimePoint, const PendingCall& call) { return call.placement.context == context; });
}

int SimFaultVerbs::closeDevice(ibv_context* context) {
  finishCallsIn(context);
  return inner().closeDevice(context);
}

int SimFaultVerbs::deallocPd(ibv_pd* pd) {
  if (!pending_.empty()) finishCallsIn(pd->context);
  return inner().deallocPd(pd);
}

int SimFaultVerbs::destroyCq(ibv_cq* cq) {
  if (!pending_.empty()) finishCallsIn(cq->context);
  return inner().destroyCq(cq);
}

ibv_mr* SimFaultVerbs::regMr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  return addRegion(inner().regMr(pd, addr, length, access), reinterpret_cast<std::uintptr_t>(addr));
}

ibv_mr* SimFaultVerbs::regDmabufMr(ibv_pd* pd, std::uint64_t offset, std::size_t length,
                                   std::uint64_t iova, int fd, int access) {
  return addRegion(inner().regDmabufMr(pd, offset, length, iova, fd, access), iova);
}

ibv_mr* SimFaultVerbs::addRegion(ibv_mr* mr, std::uint64_t address) {
  const auto base = reinterpret_cast<std::uintptr_t>(lasting_memory_.data());
  if (mr != nullptr && address - base < lasting_memory_.size())
    placements_[mr] = {mr->context, address};
  return mr;
}

int SimFaultVerbs::deregMr(ibv_mr* mr) {
  // The engine may free its own memory before the clock catches up, so such a region goes at once.
  // It may then seem to be in use by a QP that this thread has already seen destroyed.
  excuses_misuse_ =
      !placements_.contains(mr) && !pending_.empty() && pending_.begin()->first <= process_->now();
  const int error = callOnReturn(mr, [this, mr] { return inner().deregMr(mr); });
  excuses_misuse_ = false;
  if (error == 0) placements_.erase(mr);
  return error;
}

ibv_qp* SimFaultVerbs::createQp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp* qp = inner().createQp(pd, attr);
  if (qp != nullptr) placements_[qp] = {qp->context};
  return qp;
}

int SimFaultVerbs::modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  if (mask == IBV_QP_STATE && (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET)) {
    return callOnReturn(qp, [this, qp, copy = *attr]() mutable {
      return inner().modifyQp(qp, &copy, IBV_QP_STATE);
    });
  }
  finishCallsOn(qp);
  return inner().modifyQp(qp, attr, mask);
}

int SimFaultVerbs::queryQp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) {
  finishCallsOn(qp);
  return inner().queryQp(qp, attr, mask, init_attr);
}

int SimFaultVerbs::destroyQp(ibv_qp* qp) {
  const int error = callOnReturn(qp, [this, qp] { return inner().destroyQp(qp); });
  if (error == 0) placements_.erase(qp);
  return error;
}

}  // namespace moonquake::harness
