#include "faultproxy/soft_rdma/device/soft_cq.h"

#include <fmt/core.h>

#include <cerrno>
#include <utility>

#include "faultproxy/soft_rdma/device/soft_nic.h"

namespace moonquake::soft {

CompletionQueue::CompletionQueue(ibv_cq& handle, Context& context, int entries)
    : handle_(handle), context_(context), capacity_(entries) {
  handle.context = context.handle();
  handle.cqe = entries;
  context.nic().cqs().push_back(this);
}

CompletionQueue::~CompletionQueue() {
  context_->forgetEvents(&handle_);
  std::erase(context_->nic().cqs(), this);
}

void CompletionQueue::push(Completion completion) {
  Nic& nic = context_->nic();
  if (broken_) {
    nic.noteBrokenCq();
  } else if (entries_.size() == capacity_) {
    nic.chassis().misuse(fmt::format("{}: a CQ of {} entries was overrun by QP {}", nic.name(),
                                     capacity_, completion.wc.qp_num));
    overrun();
  } else {
    entries_.push_back(std::move(completion));
    if (std::exchange(armed_, false)) waker_.wake();
  }
}

int CompletionQueue::poll(std::span<ibv_wc> out) {
  if (entries_.empty() && broken_) return -EOVERFLOW;
  std::size_t count = 0;
  for (; count < out.size() && !entries_.empty(); entries_.pop_front()) {
    const Completion& completion = entries_.front();
    if (completion.freed) *completion.freed = completion.sequence;
    out[count++] = completion.wc;
  }
  return static_cast<int>(count);
}

void CompletionQueue::overrun() {
  broken_ = true;
  context_->raise({.element = {.cq = &handle_}, .event_type = IBV_EVENT_CQ_ERR});
  context_->nic().noteBrokenCq();
}

}  // namespace moonquake::soft
