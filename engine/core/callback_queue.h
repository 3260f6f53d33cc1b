#pragma once

#include <moonquake/env.h>

#include <memory>
#include <vector>

#include "engine/util/mutex.h"

namespace moonquake {

/// Runs users' callbacks one at a time, in order and with no lock held, on a thread that does
/// nothing else. A slow callback therefore holds up only other callbacks. Thread-safe.
class CallbackQueue {
 public:
  /// `fallback` runs the callbacks that are left after `stop`.
  CallbackQueue(Env& env, Executor& fallback);

  void start() { own_->start(); }
  /// Ends the thread. Callbacks may call the engine and the engine may queue callbacks, so one of
  /// the two threads has to finish the other's work.
  void stop();
  void post(Closure callback);

 private:
  void runQueued();

  const std::unique_ptr<Executor> own_;
  Executor& fallback_;
  Mutex mutex_;
  Executor* executor_ GUARDED_BY(mutex_) = own_.get();
  std::vector<Closure> queue_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
