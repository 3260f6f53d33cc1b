// The CQ side of FaultVerbs: completions can be rewritten, held back and released later.
#pragma once

#include <moonquake/fault_verbs.h>
#include <moonquake/verbs.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "faultproxy/common/event_notifier.h"

namespace moonquake::faultproxy {

/// Wakes the watcher of a CQ when held completions are released, which the device knows nothing
/// about. Thread-safe.
class CqWaker : public std::enable_shared_from_this<CqWaker> {
 public:
  /// Acts as `Verbs::watchCq`. The handler runs for the device's completion events and for `wake`.
  std::unique_ptr<Watch> watch(Verbs& inner, ibv_cq* cq, Executor& executor, Closure handler);
  void arm();
  /// Does nothing unless `arm` has been called since the last wake-up.
  void wake();

 private:
  std::mutex mutex_;
  bool armed_ = false;
  EventNotifier notifier_;
};

class ShadowQp;

/// Sits between a device's CQ and its poller. Each completion is rewritten by its `ShadowQp`, and
/// then held or passed on. The caller must hold the FaultVerbs lock.
class ShadowCq {
 public:
  ShadowCq(Verbs& inner, VerbsFaults& faults, ibv_cq* cq, int nic)
      : inner_(inner), faults_(faults), cq_(cq), nic_(nic) {}

  int nic() const { return nic_; }
  CqWaker& waker() { return *waker_; }

  void attach(std::uint32_t qp_num, ShadowQp& qp) { qps_[qp_num] = &qp; }
  void detach(std::uint32_t qp_num) { qps_.erase(qp_num); }

  /// Acts as `Verbs::pollCq`.
  int poll(std::span<ibv_wc> out);
  /// Fetches all of the device's completions. A QP calls this before it discards its faulted WRs.
  void drain();
  void add(const ibv_wc& completion, const VerbsSite& site);
  void releaseHeld();

 private:
  struct HeldCompletion {
    ibv_wc completion;
    VerbsSite site;
  };

  /// Fetches at most `max_entries` completions from the device. The result is that of
  /// `Verbs::pollCq`.
  int fetch(std::size_t max_entries);

  Verbs& inner_;
  VerbsFaults& faults_;
  ibv_cq* cq_;
  int nic_;
  std::shared_ptr<CqWaker> waker_ = std::make_shared<CqWaker>();
  std::map<std::uint32_t, ShadowQp*> qps_;
  std::deque<ibv_wc> ready_;
  std::vector<HeldCompletion> held_;
  std::set<std::uint32_t> blocked_qps_;  ///< The QPs that have a completion in `held_`.
};

}  // namespace moonquake::faultproxy
