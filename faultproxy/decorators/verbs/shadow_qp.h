// A QP as its owner sees it: a handle that outlives the device's QP, and the work posted through
// it. The caller holds the FaultVerbs' lock.
//
// Work with a fault is posted as a signalled stand-in under an id of ours, and the fault takes
// effect when that completes. So it keeps its place among the QP's other completions.
#pragma once

#include <moonquake/fault_verbs.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "faultproxy/decorators/verbs/payload_corruption.h"
#include "faultproxy/decorators/verbs/shadow_cq.h"

namespace moonquake::faultproxy {

/// The kernel frees a failed device's objects, so no fault can keep one of them working.
bool deviceHasFailed(Verbs& verbs, ibv_context* context);

class ShadowQp {
 public:
  /// The CQs outlive it.
  ShadowQp(Verbs& inner, VerbsFaults& faults, ibv_qp* qp, bool signals_all, ShadowCq& send_cq,
           ShadowCq& recv_cq);

  ShadowQp(const ShadowQp&) = delete;
  ShadowQp& operator=(const ShadowQp&) = delete;

  ibv_qp* handle() { return &handle_; }
  bool shadows(const ibv_qp* device_qp) const { return qp_ && qp_ == device_qp; }
  const VerbsSite& site() const { return site_; }

  // The owner's calls, as in Verbs.
  int modify(ibv_qp_attr* attr, int mask);
  int query(ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr);
  int destroy();
  int postSend(ibv_send_wr* work, ibv_send_wr** refused);
  int postRecv(ibv_recv_wr* work, ibv_recv_wr** refused);

  /// Adds to `cq` what the owner is to see of one of the device's completions.
  void complete(ibv_wc completion, ShadowCq& cq);
  /// The owner has taken memory back, so a read into it can no longer be damaged.
  void spareRegion(std::uint32_t lkey);

  bool connected();
  bool tearDown(QpTeardown how);

 private:
  struct StandIn {
    std::uint64_t wr_id = 0;
    bool signaled = false;
    ibv_wc_status failure = IBV_WC_SUCCESS;
    std::unique_ptr<DamagedCopy> copy{};
    std::optional<ReadDamage> damage{};
  };

  int postOne(ibv_send_wr work);
  int postFailure(ibv_send_wr work, ibv_wc_status failure);
  int postDamaged(ibv_send_wr work, std::uint64_t bit);
  int postStandIn(ibv_send_wr work, StandIn stand_in);
  int postToDevice(ibv_send_wr& work);

  bool moveTo(ibv_qp_state state);
  void flushBehindFailure();
  void spareAllRegions();
  /// After the device has dropped the QP's work.
  void forgetWork();
  int destroyOnDevice();

  Verbs& inner_;
  VerbsFaults& faults_;
  ibv_qp* qp_;  ///< Null once destroyed.
  ibv_qp handle_{};
  bool signals_all_;
  ShadowCq& send_cq_;
  ShadowCq& recv_cq_;
  VerbsSite site_;
  /// Reset or destroyed behind its owner's back. Posts are then refused here, since the device
  /// would blame the owner for them.
  bool torn_down_ = false;
  std::map<std::uint64_t, StandIn> stand_ins_;
  std::uint64_t stand_ins_posted_ = 0;
  /// While a failure is on its way: the ids of the work posted after it, which the device never
  /// sees.
  std::optional<std::vector<std::uint64_t>> behind_failure_;
};

}  // namespace moonquake::faultproxy
