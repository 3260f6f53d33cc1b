// A simulated thread.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "harness/sim/event_scheduler.h"
#include "harness/sim/random.h"
#include "harness/sim/resource.h"
#include "harness/sim/ring_queue.h"

namespace moonquake::sim {

/// Runs closures and wake-ups in order, each after a small seeded delay, which is what interleaves
/// executors differently from seed to seed. Waking from idle takes up to the process's wake delay,
/// going on to the next job a sixteenth of that, and one time in 128 either takes 32 times as long.
///
/// An executor's objects share its queue, so that one which outlives the executor is reported and
/// does not corrupt memory.
class RunQueue final : public Resource {
 public:
  RunQueue(Process& process, std::string_view name);

  void start();
  void stop();
  /// The executor is being destroyed.
  void retire();
  void post(Closure closure);

  /// Aborts unless Env's threading rule lets the caller do `what` to an object of this executor.
  void checkAccess(std::string_view what) const {
    const bool foreign = state_ == State::kRunning && !inside_ && !process().killed();
    if (foreign) misuse(what, "from outside its running executor");
    if (state_ == State::kRetired) misuse(what, "after the destruction of its executor");
  }

  void onThaw() override { resume(process().wakeDelay()); }
  void onKill() override { alarm_.cancel(); }

 private:
  friend class Wakeup;

  enum class State : std::uint8_t { kNew, kRunning, kStopped, kRetired };

  struct Slot {
    Closure handler;
    std::uint64_t turn = 0;  ///< Goes up when a pending wake-up runs or is cancelled.
    bool pending = false;
  };

  /// A posted closure, or else a wake-up.
  struct Job {
    Closure closure;
    std::weak_ptr<Slot> slot;
    std::uint64_t turn = 0;
  };

  void push(Job job);
  void resume(Duration longest_delay);
  void runNext();
  static void run(Job job);
  [[noreturn]] void misuse(std::string_view what, std::string_view how) const;

  std::string name_;
  Random random_;
  Scheduler& scheduler_;
  Alarm alarm_;
  Fifo<Job> jobs_;
  State state_ = State::kNew;
  bool inside_ = false;
};

/// A handler that takes its turn on a queue when asked. It never runs once this is destroyed, which
/// the handler itself may do.
class Wakeup {
 public:
  Wakeup(RunQueue& queue, Closure handler);

  /// Does nothing if it is waiting for its turn already.
  void request();
  void cancel();

 private:
  RunQueue* queue_;
  std::shared_ptr<RunQueue::Slot> slot_;
};

}  // namespace moonquake::sim
