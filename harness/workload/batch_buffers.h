// The memory of one batch: for each task a local buffer and a slot in the target. It does what a
// careful application does with that memory, and never calls an engine.
//
// The local buffers are one registration, so that a batch that was freed with work in flight can
// have its memory back by unregistering it.
#pragma once

#include "harness/workload/history_records.h"
#include "harness/workload/slot.h"
#include "harness/workload/slot_region.h"
#include "harness/workload/target_slots.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

namespace moonquake::harness {

struct Lane;

struct Handle {
  SegmentID id = 0;
  std::uint64_t generation = 0;  ///< The latest of the target's registrations that it can know.
  bool certain = false;          ///< That one stood all through `openSegment`.
  std::uint64_t fences = 0;      ///< Those of its lane before it was opened. The next revokes it.
  /// It is by name, or was opened before there was a buffer. So its tasks mean whatever the target
  /// has registered when they are submitted, in the life in which it was opened.
  bool follows = false;
  std::uint64_t life = 0;
};

class Seat {
 public:
  Seat(Lane& lane, std::size_t index);

  Region& local() { return local_; }
  /// Its batch has been submitted, and has not yet read terminal.
  bool busy() const { return busy_; }
  bool available() const { return !busy_ && local_.state() != Region::State::kWithdrawing; }
  /// Of its latest batch.
  std::uint64_t number() const { return number_; }
  std::size_t size() const { return size_; }
  Task& task(std::size_t index) { return flights_[index].task; }
  bool hasPendingTask() const;
  std::optional<std::uint64_t> pendingTaskLackingData() const;
  /// Where a pending task's data is to be once it reads COMPLETED, unless that is known to be void.
  std::optional<Destination> destination(std::size_t index) const;
  void glimpsed(std::size_t index, const Glimpse& glimpse) {
    if (!flights_[index].carried_over) flights_[index].delivery.glimpse = glimpse;
  }

  void beginBatch(std::uint64_t number);
  /// Readies both ends for the task, and returns its request, less the handle and the timeout.
  Request load(const Task& task);
  /// The engine has taken the batch, so the deadlines of its tasks have been set.
  void accepted();
  /// The engine has refused the batch, so its tasks never were.
  void unload();
  /// At the instant that the task's end is known and noted in it: checks its destination, takes its
  /// local buffer back if that is allowed, and tells the history.
  void finish(std::size_t index);
  /// The target takes the slots that the seat holds for its own use.
  void reclaim();
  /// The target is about to register anew. A task that names no one registration, and was submitted
  /// only just before, cannot be told from one that was meant for the new: it may land there.
  void carryOver();
  void endBatch();

  BatchID batch = 0;     ///< The engine's; it may be kept after the batch has ended.
  Handle handle{};       ///< Through which the batch was submitted.
  TimePoint deadline{};  ///< Of the batch's tasks and then, once they have ended, of the batch.

 private:
  struct Flight {
    Slot* local = nullptr;
    Slot* remote = nullptr;
    Task task{};
    Delivery delivery{};
    bool carried_over = false;
    bool landed_before = false;  ///< All of it, in a registration that has since been replaced.

    /// Null for a doomed write, which may change nothing.
    Slot* destination() const;
    bool lacksData() const;
  };

  void addFlight();
  bool mayMeanNextRegistration(const Task& task) const;
  TimePoint engineNow() const;
  /// Until when a write that has failed may still land, on the engines' clocks.
  TimePoint lateWriteLimit(const Task& task) const;
  /// At that time the target takes back what failed writes have left undefined in the slot.
  void reclaimAt(Slot& slot, TimePoint time);

  Lane& lane_;
  std::size_t index_;
  Region local_;
  Berth brought_;
  Berth* berth_ = nullptr;
  std::deque<Flight> flights_;
  std::size_t size_ = 0;
  std::uint64_t number_ = 0;
  TimePoint accepted_at_{};  ///< On the engines' clocks.
  bool busy_ = false;
};

}  // namespace moonquake::harness
