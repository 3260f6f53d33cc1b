// What stands between a device's CQ and its poller: completions are rewritten by their QP, and then
// held or passed on. The caller holds the FaultVerbs' lock.
#pragma once

#include <moonquake/fault_verbs.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "faultproxy/decorators/verbs/cq_waker.h"

namespace moonquake::faultproxy {

class ShadowQp;

class ShadowCq {
 public:
  ShadowCq(Verbs& inner, VerbsFaults& faults, ibv_cq* cq, int nic)
      : inner_(inner), faults_(faults), cq_(cq), nic_(nic) {}

  int nic() const { return nic_; }
  CqWaker& waker() { return *waker_; }

  void attach(std::uint32_t qp_num, ShadowQp& qp) { qps_[qp_num] = &qp; }
  void detach(std::uint32_t qp_num) { qps_.erase(qp_num); }

  /// As `Verbs::pollCq`.
  int poll(std::span<ibv_wc> out);
  /// Takes in all that the device has, for a QP that is about to forget its work.
  void drain();
  void add(const ibv_wc& completion, const VerbsSite& site);
  void releaseHeld();

 private:
  struct Held {
    ibv_wc completion;
    VerbsSite site;
  };

  /// Takes in at most `most` of the device's completions. Returns as `Verbs::pollCq`.
  int fetch(std::size_t most);

  Verbs& inner_;
  VerbsFaults& faults_;
  ibv_cq* cq_;
  int nic_;
  std::shared_ptr<CqWaker> waker_ = std::make_shared<CqWaker>();
  std::map<std::uint32_t, ShadowQp*> qps_;
  std::deque<ibv_wc> ready_;
  std::vector<Held> held_;
  std::set<std::uint32_t> blocked_qps_;  ///< Those with a completion in `held_`.
};

}  // namespace moonquake::faultproxy
