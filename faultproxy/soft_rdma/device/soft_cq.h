#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "faultproxy/soft_rdma/device/soft_context.h"

namespace moonquake::soft {

struct Completion {
  ibv_wc wc{};
  /// Polling this frees its QP's send queue up to its work request, by setting `*freed` to
  /// `sequence`. The counter is shared because a completion outlives its QP.
  std::shared_ptr<std::uint64_t> freed;
  std::uint64_t sequence = 0;
};

class CompletionQueue : public Parent {
 public:
  CompletionQueue(ibv_cq& handle, Context& context, int entries);
  ~CompletionQueue();

  ibv_cq* handle() const { return &handle_; }
  Context& context() const { return *context_; }
  Waker& waker() { return waker_; }

  /// The completion is lost if the queue is broken, or full, which breaks it.
  void push(Completion completion);
  /// A broken queue gives up what it holds, and then fails.
  int poll(std::span<ibv_wc> out);
  void requestNotification() { armed_ = true; }

  bool broken() const { return broken_; }
  void overrun();

 private:
  ibv_cq& handle_;
  Link<Context> context_;
  std::size_t capacity_;
  std::deque<Completion> entries_;
  Waker waker_;
  bool armed_ = false;
  bool broken_ = false;
};

}  // namespace moonquake::soft
