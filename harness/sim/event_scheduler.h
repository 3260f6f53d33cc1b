// Virtual time. Everything in a simulation happens in an alarm's handler, on one thread; between
// two alarms the clock jumps, so idle time costs nothing.
#pragma once

#include <moonquake/env.h>

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

namespace moonquake::sim {

/// Orders alarms of the same instant. Equals go in the order in which they were armed.
enum class Priority : std::uint8_t {
  kFault,     ///< So a fault set for now, from within an event, precedes that event's message.
  kWorkload,  ///< The application's ticks.
  kMachine,   ///< Networks, devices and executors.
  kLast,      ///< For what measures an instant, once all else in it has happened.
};

class Scheduler;

/// A handler that can be set for a time, again and again, without allocating. Destroying it cancels
/// it, which its own handler may do.
class Alarm {
 public:
  Alarm(Scheduler& scheduler, Priority priority, Closure handler);
  ~Alarm() { cancel(); }
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  /// Replaces an earlier `arm`. A time in the past means now. Never runs the handler itself.
  void arm(TimePoint when);
  void cancel();
  bool armed() const { return place_ != kNowhere; }

 private:
  friend class Scheduler;
  static constexpr std::size_t kNowhere = SIZE_MAX;

  Scheduler& scheduler_;
  Priority priority_;
  std::shared_ptr<const Closure> handler_;
  std::size_t place_ = kNowhere;  ///< In the scheduler's heap.
};

class Scheduler {
 public:
  Scheduler() = default;
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// Starts at `TimePoint{}`.
  TimePoint now() const { return now_; }
  /// How many alarms have gone off: the measure of a run's budget.
  std::uint64_t events() const { return events_; }
  /// When the next alarm is due, if any is armed.
  std::optional<TimePoint> next() const;

  /// Runs `action` once. What may need cancelling, or recurs, takes an Alarm instead.
  void at(TimePoint when, Priority priority, Closure action);

  /// Runs the next alarm and returns true, if one is due at `limit` or before. If none is, moves
  /// the clock to `limit` (unless that is the default, for ever) and returns false. Not from a
  /// handler.
  bool step(TimePoint limit = TimePoint::max());
  void runUntil(TimePoint limit);
  void runFor(Duration time) { runUntil(now_ + time); }

 private:
  friend class Alarm;

  struct Entry {
    TimePoint when;
    std::uint64_t rank;  ///< The priority, above a count of armings.
    Alarm* alarm;

    bool before(const Entry& other) const {
      return when != other.when ? when < other.when : rank < other.rank;
    }
  };

  void insert(Alarm& alarm, TimePoint when);
  void remove(Alarm& alarm);
  void settle(std::size_t hole, Entry entry);
  void put(std::size_t place, const Entry& entry);

  TimePoint now_{};
  std::uint64_t events_ = 0;
  std::uint64_t armings_ = 0;
  std::vector<Entry> heap_;  ///< Not std::priority_queue, which cannot move or remove an entry.
  std::list<std::optional<Alarm>> one_shots_;
};

}  // namespace moonquake::sim
