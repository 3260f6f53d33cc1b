#include "faultproxy/decorators/verbs/shadow_qp.h"

#include <cerrno>
#include <utility>

namespace moonquake::faultproxy {
namespace {

/// Neither a pointer nor a small counter, which is what programs use as ids.
constexpr std::uint64_t kFirstStandInId = 0xfa17'd1ce'0000'0000;

bool movesPayload(const ibv_send_wr& work) {
  const bool one_sided = work.opcode == IBV_WR_RDMA_READ || work.opcode == IBV_WR_RDMA_WRITE ||
                         work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  return one_sided && payloadBytes(work) > 0;
}

/// Posts a chain one request at a time, as far as the first error.
template <typename Work, typename Post>
int postEach(Work* work, Work** refused, const Post& post) {
  for (; work; work = work->next) {
    Work single = *work;
    single.next = nullptr;
    if (const int error = post(single)) {
      *refused = work;
      return error;
    }
  }
  return 0;
}

}  // namespace

bool deviceHasFailed(Verbs& verbs, ibv_context* context) {
  ibv_port_attr unused{};
  return verbs.queryPort(context, 1, &unused) == EIO;
}

ShadowQp::ShadowQp(Verbs& inner, VerbsFaults& faults, ibv_qp* qp, bool signals_all,
                   ShadowCq& send_cq, ShadowCq& recv_cq)
    : inner_(inner),
      faults_(faults),
      qp_(qp),
      handle_(*qp),
      signals_all_(signals_all),
      send_cq_(send_cq),
      recv_cq_(recv_cq),
      site_{send_cq.nic()} {
  send_cq_.attach(handle_.qp_num, *this);
  recv_cq_.attach(handle_.qp_num, *this);
}

int ShadowQp::modify(ibv_qp_attr* attr, int mask) {
  VerbsSite site = site_;
  if ((mask & IBV_QP_AV) && attr->ah_attr.is_global) site.peer = attr->ah_attr.grh.dgid;
  if (const int error = faults_.failCall(VerbsCall::kModifyQp, site)) return error;
  if (const int error = qp_ ? inner_.modifyQp(qp_, attr, mask) : EINVAL) return error;
  site_ = site;
  if (!(mask & IBV_QP_STATE)) return 0;

  handle_.state = attr->qp_state;
  torn_down_ = false;
  if (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET) spareAllRegions();
  if (attr->qp_state == IBV_QPS_RESET) {
    forgetWork();
    site_.peer.reset();
  }
  return 0;
}

int ShadowQp::query(ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) {
  if (const int error = faults_.failCall(VerbsCall::kQueryQp, site_)) return error;
  if (const int error = qp_ ? inner_.queryQp(qp_, attr, mask, init_attr) : EINVAL) return error;
  if (mask & IBV_QP_STATE) handle_.state = attr->qp_state;
  return 0;
}

int ShadowQp::destroy() {
  if (qp_ && !deviceHasFailed(inner_, qp_->context)) {
    if (const int error = faults_.failCall(VerbsCall::kDestroyQp, site_)) return error;
  }
  spareAllRegions();
  return qp_ ? destroyOnDevice() : 0;
}

int ShadowQp::postSend(ibv_send_wr* work, ibv_send_wr** refused) {
  return postEach(work, refused, [this](const ibv_send_wr& single) { return postOne(single); });
}

int ShadowQp::postRecv(ibv_recv_wr* work, ibv_recv_wr** refused) {
  return postEach(work, refused, [this](ibv_recv_wr& single) {
    if (const int error = faults_.failCall(VerbsCall::kPostRecv, site_)) return error;
    ibv_recv_wr* ignored = nullptr;
    return torn_down_ ? EINVAL : inner_.postRecv(qp_, &single, &ignored);
  });
}

void ShadowQp::complete(ibv_wc completion, ShadowCq& cq) {
  const auto node = stand_ins_.extract(completion.wr_id);
  if (node.empty()) {
    cq.add(completion, site_);
    return;
  }

  const StandIn& stand_in = node.mapped();
  const bool fails = stand_in.failure != IBV_WC_SUCCESS;
  completion.wr_id = stand_in.wr_id;
  // If earlier work has failed, that is the first error, and this is only flushed.
  if (fails && completion.status != IBV_WC_WR_FLUSH_ERR) completion.status = stand_in.failure;
  if (stand_in.damage && completion.status == IBV_WC_SUCCESS) stand_in.damage->apply();
  if (stand_in.signaled || completion.status != IBV_WC_SUCCESS) cq.add(completion, site_);
  if (fails) flushBehindFailure();
}

void ShadowQp::spareRegion(std::uint32_t lkey) {
  for (auto& [id, stand_in] : stand_ins_) {
    if (stand_in.damage && stand_in.damage->lkey == lkey) stand_in.damage.reset();
  }
}

bool ShadowQp::connected() {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init_attr{};
  return qp_ && inner_.queryQp(qp_, &attr, IBV_QP_STATE, &init_attr) == 0 &&
         (attr.qp_state == IBV_QPS_RTR || attr.qp_state == IBV_QPS_RTS);
}

bool ShadowQp::tearDown(QpTeardown how) {
  if (how == QpTeardown::kError) return moveTo(IBV_QPS_ERR);
  torn_down_ = how == QpTeardown::kReset ? moveTo(IBV_QPS_RESET) : destroyOnDevice() == 0;
  if (torn_down_) forgetWork();
  return torn_down_;
}

int ShadowQp::postOne(ibv_send_wr work) {
  if (const int error = faults_.failCall(VerbsCall::kPostSend, site_)) return error;
  if (torn_down_) return EINVAL;
  if (behind_failure_) {
    behind_failure_->push_back(work.wr_id);
    return 0;
  }
  if (const auto failure = faults_.failWork(work, site_); failure != IBV_WC_SUCCESS) {
    return postFailure(work, failure);
  }
  const auto bit = movesPayload(work) ? faults_.flipBit(work, site_) : std::nullopt;
  return bit && inHostMemory(work) ? postDamaged(work, *bit) : postToDevice(work);
}

int ShadowQp::postFailure(ibv_send_wr work, ibv_wc_status failure) {
  // An empty read or write needs no key and no receive, and changes nothing.
  if (work.opcode != IBV_WR_RDMA_READ) work.opcode = IBV_WR_RDMA_WRITE;
  work.num_sge = 0;
  work.send_flags = 0;
  const int error = postStandIn(work, {.failure = failure});
  if (!error) behind_failure_.emplace();
  return error;
}

int ShadowQp::postDamaged(ibv_send_wr work, std::uint64_t bit) {
  if (work.opcode == IBV_WR_RDMA_READ) {
    return postStandIn(work, {.damage = ReadDamage::locate(work, bit)});
  }
  auto copy = DamagedCopy::make(inner_, handle_.pd, work, bit);
  if (!copy) return ENOMEM;
  copy->replacePayloadOf(work);
  return postStandIn(work, {.copy = std::move(copy)});
}

int ShadowQp::postStandIn(ibv_send_wr work, StandIn stand_in) {
  stand_in.wr_id = std::exchange(work.wr_id, kFirstStandInId + stand_ins_posted_++);
  stand_in.signaled = signals_all_ || (work.send_flags & IBV_SEND_SIGNALED);
  work.send_flags |= IBV_SEND_SIGNALED;
  const int error = postToDevice(work);
  if (!error) stand_ins_.emplace(work.wr_id, std::move(stand_in));
  return error;
}

int ShadowQp::postToDevice(ibv_send_wr& work) {
  ibv_send_wr* ignored = nullptr;
  return inner_.postSend(qp_, &work, &ignored);
}

bool ShadowQp::moveTo(ibv_qp_state state) {
  ibv_qp_attr attr{};
  attr.qp_state = state;
  return inner_.modifyQp(qp_, &attr, IBV_QP_STATE) == 0;
}

void ShadowQp::flushBehindFailure() {
  const auto behind = std::exchange(behind_failure_, std::nullopt);
  if (!behind) return;
  moveTo(IBV_QPS_ERR);
  ibv_wc flushed{};
  flushed.status = IBV_WC_WR_FLUSH_ERR;
  flushed.qp_num = handle_.qp_num;
  for (const std::uint64_t wr_id : *behind) {
    flushed.wr_id = wr_id;
    send_cq_.add(flushed, site_);
  }
}

void ShadowQp::spareAllRegions() {
  for (auto& [id, stand_in] : stand_ins_) stand_in.damage.reset();
}

void ShadowQp::forgetWork() {
  behind_failure_.reset();
  // A stand-in that has already completed must not reach the owner under our id.
  if (!stand_ins_.empty()) send_cq_.drain();
  stand_ins_.clear();
}

int ShadowQp::destroyOnDevice() {
  if (const int error = inner_.destroyQp(qp_)) return error;
  qp_ = nullptr;
  forgetWork();
  send_cq_.detach(handle_.qp_num);
  recv_cq_.detach(handle_.qp_num);
  return 0;
}

}  // namespace moonquake::faultproxy
