// The device's interrupt: runs the program's handler on the program's executor.
#pragma once

#include <moonquake/env.h>

#include <memory>

namespace moonquake::soft {

/// It and its watch may be destroyed in either order.
class Waker {
 public:
  /// Takes over from any earlier watch, and delivers a wake-up that found nobody watching.
  std::unique_ptr<Watch> watch(Executor& executor, Closure handler);
  bool watched() const;
  void wake();

 private:
  struct Line;
  class Subscription;

  std::shared_ptr<Line> line_;
  bool missed_ = false;
};

}  // namespace moonquake::soft
