// Holds deferred submissions, and releases each from an executor when its time comes.
// It may be used and destroyed on any thread.
#pragma once

#include <moonquake/env.h>

#include <memory>

#include "faultproxy/decorators/transport/proxy_sub_batch.h"

namespace moonquake::faultproxy {

class DelayLine {
 public:
  DelayLine(Env& env, Executor& executor);
  /// Cancels what is still deferred.
  ~DelayLine();

  DelayLine(const DelayLine&) = delete;
  DelayLine& operator=(const DelayLine&) = delete;

  void add(Duration delay, ProxyBatch::Deferred deferred);
  /// On return, each task that `verdict` names has ended or is with the inner transport.
  void end(const ProxyBatch::Verdict& verdict);
  void cancelAll();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace moonquake::faultproxy
