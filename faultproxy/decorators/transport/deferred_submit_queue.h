// Holds the submissions that an injected delay has deferred, and submits each from an executor when
// it is due. It may be used and destroyed on any thread.
#pragma once

#include <moonquake/env.h>

#include <memory>

#include "faultproxy/decorators/transport/proxy_sub_batch.h"

namespace moonquake::faultproxy {

class DeferredSubmitQueue {
 public:
  DeferredSubmitQueue(Env& env, Executor& executor);
  /// Cancels the tasks that are still deferred.
  ~DeferredSubmitQueue();

  DeferredSubmitQueue(const DeferredSubmitQueue&) = delete;
  DeferredSubmitQueue& operator=(const DeferredSubmitQueue&) = delete;

  void add(Duration delay, ProxySubBatch::DeferredSubmit deferred);
  /// On return, each task that `selector` picks has either ended or reached the inner transport.
  void failTasks(const ProxySubBatch::FailureSelector& selector);
  void cancelAll();

 private:
  struct SharedState;
  std::shared_ptr<SharedState> state_;
};

}  // namespace moonquake::faultproxy
