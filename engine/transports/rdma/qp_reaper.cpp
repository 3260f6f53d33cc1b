#include "engine/transports/rdma/qp_reaper.h"

#include <cerrno>
#include <utility>

namespace moonquake::rdma {

StopRetrier QpReaper::add(std::uint64_t wr_id, ClosingQp closing) {
  const Status stopped = tryClose(closing);
  if (!closing.qp) return nullptr;
  if (undestroyed_.empty()) {
    reporter_.log(LogLevel::kWarning,
                  "a QP could not be destroyed, and will be retried: " + last_error_.message());
  }
  undestroyed_.emplace(wr_id, std::move(closing));
  if (stopped.ok()) return nullptr;
  return [this, self = lifetime_.weakRef(), wr_id] {
    if (!self.alive() || !undestroyed_.contains(wr_id)) return Status();
    Status status = tryClose(undestroyed_.at(wr_id));
    if (!undestroyed_.at(wr_id).qp) undestroyed_.erase(wr_id);
    return status;
  };
}

void QpReaper::onCompletion(const ibv_wc& wc) {
  const auto entry = undestroyed_.find(wc.wr_id);
  if (entry == undestroyed_.end() || wc.status != IBV_WC_SUCCESS) return;
  if (auto& outstanding = entry->second.outstanding) --*outstanding;
}

Status QpReaper::retryAll() {
  for (auto& [wr_id, closing] : undestroyed_) tryClose(closing);
  std::erase_if(undestroyed_, [](const auto& entry) { return !entry.second.qp; });
  return undestroyed_.empty() ? Status() : last_error_;
}

void QpReaper::leakAll() {
  for (auto& [wr_id, closing] : undestroyed_) leakHandle(closing.qp);
  undestroyed_.clear();
}

Status QpReaper::tryClose(ClosingQp& closing) {
  if (Status status = destroy(closing.qp); !status.ok()) {
    last_error_ = status;
    if (closing.on_stopped && !tryStop(closing)) return status;
  }
  if (closing.on_stopped) std::exchange(closing.on_stopped, nullptr)();
  return {};
}

bool QpReaper::tryStop(const ClosingQp& closing) const {
  // RESET is tried first, because it discards the outstanding work, whereas ERR flushes it through
  // the CQ.
  ibv_qp* qp = closing.qp.get();
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_ERR}) {
    ibv_qp_attr attr{.qp_state = state};
    const int error = verbs_.modifyQp(qp, &attr, IBV_QP_STATE);
    if (error == 0 || (error == EIO && deviceRemoved(verbs_, qp->context))) return true;
  }
  if (closing.outstanding == 0U) return true;
  ibv_qp_attr attr{};
  ibv_qp_init_attr unused{};
  return verbs_.queryQp(qp, &attr, IBV_QP_STATE, &unused) == 0 &&
         (attr.qp_state == IBV_QPS_ERR || attr.qp_state < IBV_QPS_RTR);
}

}  // namespace moonquake::rdma
