#include "engine/transports/rdma/qp_reaper.h"

#include <cerrno>
#include <utility>

namespace moonquake::rdma {

RetryStop QpReaper::add(std::uint64_t tag, Closing closing) {
  const Status stopped = retry(closing);
  if (!closing.qp) return nullptr;
  if (undestroyed_.empty()) {
    reporter_.log(LogLevel::kWarning, "a QP is kept for now: " + last_refusal_.message());
  }
  undestroyed_.emplace(tag, std::move(closing));
  if (stopped.ok()) return nullptr;
  return [this, self = lifetime_.witness(), tag] {
    if (!self.alive() || !undestroyed_.contains(tag)) return Status();
    Status status = retry(undestroyed_.at(tag));
    if (!undestroyed_.at(tag).qp) undestroyed_.erase(tag);
    return status;
  };
}

void QpReaper::onCompletion(const ibv_wc& completion) {
  const auto entry = undestroyed_.find(completion.wr_id);
  if (entry == undestroyed_.end() || completion.status != IBV_WC_SUCCESS) return;
  if (auto& unfinished = entry->second.unfinished) --*unfinished;
}

Status QpReaper::retryAll() {
  for (auto& [tag, closing] : undestroyed_) retry(closing);
  std::erase_if(undestroyed_, [](const auto& entry) { return !entry.second.qp; });
  return undestroyed_.empty() ? Status() : last_refusal_;
}

void QpReaper::abandonAll() {
  for (auto& [tag, closing] : undestroyed_) abandon(closing.qp);
  undestroyed_.clear();
}

Status QpReaper::retry(Closing& closing) {
  if (Status status = destroy(closing.qp); !status.ok()) {
    last_refusal_ = status;
    if (closing.on_stopped && !stop(closing)) return status;
  }
  if (closing.on_stopped) std::exchange(closing.on_stopped, nullptr)();
  return {};
}

bool QpReaper::stop(const Closing& closing) const {
  // A reset comes first, since it drops the work where the error state flushes it through the CQ.
  ibv_qp* qp = closing.qp.get();
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_ERR}) {
    ibv_qp_attr attr{.qp_state = state};
    const int error = verbs_.modifyQp(qp, &attr, IBV_QP_STATE);
    if (error == 0 || (error == EIO && deviceRemoved(verbs_, qp->context))) return true;
  }
  if (closing.unfinished == 0U) return true;
  ibv_qp_attr attr{};
  ibv_qp_init_attr unused{};
  return verbs_.queryQp(qp, &attr, IBV_QP_STATE, &unused) == 0 &&
         (attr.qp_state == IBV_QPS_ERR || attr.qp_state < IBV_QPS_RTR);
}

}  // namespace moonquake::rdma
