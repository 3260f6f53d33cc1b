// A shared receive queue. A QP takes a receive from it as a message begins, and flushes only that.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <deque>

#include "faultproxy/soft_rdma/device/rc_responder.h"
#include "faultproxy/soft_rdma/device/soft_context.h"

namespace moonquake::soft {

class SharedQueue : public Parent {
 public:
  SharedQueue(ibv_srq& handle, ProtectionDomain& pd, const ibv_srq_init_attr& init)
      : pd_(pd), limits_(init.attr) {
    handle.context = pd.context().handle();
    handle.srq_context = init.srq_context;
    handle.pd = pd.handle();
  }

  ProtectionDomain& pd() const { return *pd_; }
  Context& context() const { return pd_->context(); }
  std::deque<ReceiveWork>& queue() { return queue_; }

  /// 0 or an errno.
  int post(const ibv_recv_wr& request) {
    if (static_cast<std::uint32_t>(request.num_sge) > limits_.max_sge) return EINVAL;
    if (queue_.size() >= limits_.max_wr) return ENOMEM;
    queue_.push_back({request.wr_id, {request.sg_list, request.sg_list + request.num_sge}});
    return 0;
  }

 private:
  Link<ProtectionDomain> pd_;
  ibv_srq_attr limits_;
  std::deque<ReceiveWork> queue_;
};

}  // namespace moonquake::soft
