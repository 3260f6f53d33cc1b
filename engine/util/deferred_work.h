#pragma once

#include <moonquake/env.h>

#include <utility>

#include "engine/util/lifetime_guard.h"

namespace moonquake {

/// A closure that runs once on a later turn of the executor, however often it is scheduled in the
/// meantime. It keeps failure handlers from re-entering the code that called them. Use it only on
/// that executor.
class DeferredWork {
 public:
  DeferredWork(Executor& executor, Closure work) : executor_(executor), work_(std::move(work)) {}

  void schedule() {
    if (std::exchange(scheduled_, true)) return;
    executor_.post(lifetime_.guard([this] {
      scheduled_ = false;
      const Closure work = work_;  // The work may destroy this object.
      work();
    }));
  }

 private:
  Executor& executor_;
  Closure work_;
  bool scheduled_ = false;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
