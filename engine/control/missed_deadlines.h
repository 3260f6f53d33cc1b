#pragma once

#include <moonquake/env.h>
#include <moonquake/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "engine/util/mutex.h"
#include "engine/util/transport_types.h"

namespace moonquake {

/// Records on which transports the tasks to one peer keep missing their deadlines, so that tasks
/// that ask as much start on another. A forecast covers only a path's own work and can be slightly
/// off, every time. This judges by the outcome, which includes connecting, fences, staging and
/// checksums. Thread-safe.
class MissedDeadlines {
 public:
  /// A task's opcode, its priority, whether it uses GPU memory that may be staged, and whether a
  /// notification follows it. Each changes the time that it needs, so tasks of different kinds say
  /// nothing about each other.
  using Kind = std::tuple<Request::OpCode, Priority, bool, bool>;

  /// What a task asks of a transport.
  struct Demand {
    Kind kind;
    TimePoint submitted;
    TimePoint deadline;
    std::uint64_t bytes = 0;

    Duration timeout() const { return deadline - submitted; }
  };

  /// Returns false if no miss bears on such a task, which then needs no other call unless it misses
  /// too. It takes no lock.
  bool mayConcern(const Demand& task) const {
    return task.timeout() <= longest_timeout_.load(std::memory_order_relaxed);
  }

  /// `started_on` is the first transport that was given the task, wherever the task ended.
  void onMissed(TransportType started_on, const Demand& task);
  void onCompleted(TransportType started_on, const Demand& task);

  /// Returns whether such a task would start on that transport only as a trial, or for want of
  /// another.
  bool rulesOut(TransportType type, const Demand& task);
  /// Returns where a task that prefers `preferred` should start: there, or on one of `others`,
  /// which is chosen in `order`. A transport that is passed over gets a single task as a trial,
  /// after a backoff of up to `max_backoff`.
  TransportType choose(const Demand& task, TransportType preferred, TransportMask others,
                       std::span<const TransportType> order, Duration max_backoff);

 private:
  /// The misses of one kind on one transport, since a task that they cover last completed there.
  struct Streak {
    /// Returns whether the task has no more time, and no fewer bytes, than those that missed.
    bool covers(const Demand& task) const;
    /// Counts a task that would have started here, and returns whether it should all the same.
    bool takeTrial(const Demand& task, Duration max_backoff);

    int misses = 0;  ///< Tasks that were outstanding together count once.
    TimePoint last_missed_at{};
    Duration longest_timeout{0};
    std::uint64_t fewest_bytes = UINT64_MAX;
    int trials = 0;
    TimePoint last_trial_at{};
    std::uint64_t passed_over = 0;  ///< The tasks that started elsewhere since the last trial.
  };

  /// Returns the streak that rules the transport out for the task, or null.
  Streak* findRulingOut(TransportType type, const Demand& task) REQUIRES(mutex_);
  void updateLongestTimeout() REQUIRES(mutex_);

  Mutex mutex_;
  std::map<std::pair<TransportType, Kind>, Streak> streaks_ GUARDED_BY(mutex_);
  std::atomic<Duration> longest_timeout_{Duration(0)};  ///< The longest of any streak.
};

}  // namespace moonquake
