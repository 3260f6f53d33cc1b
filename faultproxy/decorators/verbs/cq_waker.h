// Wakes a CQ's watcher for completions that the device does not know are new. Thread-safe.
#pragma once

#include <moonquake/verbs.h>

#include <memory>
#include <mutex>

namespace moonquake::faultproxy {

class CqWaker : public std::enable_shared_from_this<CqWaker> {
 public:
  /// As `Verbs::watchCq`; the handler runs for the device's wake-ups and for `wake`.
  std::unique_ptr<Watch> watch(Verbs& inner, ibv_cq* cq, Executor& executor, Closure handler);
  void arm();
  /// Does nothing unless a wake-up has been asked for since the last.
  void wake();

 private:
  struct CqWatch;

  std::mutex mutex_;
  bool armed_ = false;
  Executor* executor_ = nullptr;    ///< Null while there is no watch.
  std::weak_ptr<Closure> handler_;  ///< Locked only on the executor, where the watch dies.
};

}  // namespace moonquake::faultproxy
