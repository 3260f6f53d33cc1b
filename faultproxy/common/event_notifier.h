// Stands in for a device's interrupt: it runs the program's handler for a CQ event or an
// asynchronous event, on the program's executor.
#pragma once

#include <moonquake/env.h>

#include <memory>

namespace moonquake {

/// The notifier and its watch may be destroyed in either order.
class EventNotifier {
 public:
  /// Replaces any earlier watch, and delivers a notification that came while there was none.
  std::unique_ptr<Watch> watch(Executor& executor, Closure handler);
  bool watched() const;
  void notify();

 private:
  struct HandlerBinding;
  class Subscription;

  std::shared_ptr<HandlerBinding> binding_;
  bool pending_ = false;
};

}  // namespace moonquake
