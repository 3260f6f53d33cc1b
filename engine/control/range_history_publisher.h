#pragma once

#include <cstdint>
#include <set>

#include "engine/control/control_server.h"
#include "engine/util/lifetime_guard.h"
#include "engine/util/mutex.h"
#include "engine/util/range_set.h"

namespace moonquake {

/// Keeps this engine's footprint (see footprint.h), and sends its growth to the sessions that have
/// asked for it. Memory that is registered again at a known address costs them no message.
class FootprintService {
 public:
  FootprintService(const Runtime& runtime, Reception& reception);

  /// Thread-safe. Where it may block, it returns once the news is with the kernel, which delivers
  /// it even if this process then dies.
  void add(const Range& range);

 private:
  void sendGrowth();
  void dropClosedSessions();

  Env& env_;
  Executor& network_;
  Reception& reception_;
  std::set<std::uint64_t> watchers_;  ///< Tokens of sessions. Belongs to the network executor.
  Mutex mutex_;
  RangeSet footprint_ GUARDED_BY(mutex_);
  RangeSet unsent_ GUARDED_BY(mutex_);
  bool watched_ GUARDED_BY(mutex_) = false;
  Lifetime lifetime_;
};

}  // namespace moonquake
