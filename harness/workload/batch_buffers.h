// The memory of one batch: a local buffer and a target slot for each task. BatchBuffers fills,
// checks and reuses that memory as a correct application would, and never calls an engine.
//
// The local buffers form one registration, so that the memory of a batch that was freed with work
// in flight can be recovered by unregistering it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "harness/workload/history_records.h"
#include "harness/workload/slot.h"
#include "harness/workload/slot_region.h"

namespace moonquake::harness {

struct FlowPair;

/// The slots in a target's memory that one batch uses. Each BatchBuffers contributes one set. If a
/// flow shares its slots, its senders take sets from a common pool, as they would take the blocks
/// of a cache.
class TargetSlots {
 public:
  /// These are the slots of batch buffers `index`, in the flow pair's part of the target's memory.
  TargetSlots(FlowPair& flow_pair, std::size_t index) : flow_pair_(flow_pair), index_(index) {}

  /// Returns the slot for the batch's task of that index. Slots are created in order, so no index
  /// may be skipped.
  Slot& slot(std::size_t task, Request::OpCode op);
  /// Whether no failed write can still land in these slots, so that any sender may use them.
  bool reusable() const;
  /// Overwrites the slots, as a target that reuses the memory after a fence would.
  void reclaim();

 private:
  struct ReadWriteSlots {
    Slot* written = nullptr;
    Slot* read = nullptr;
  };

  FlowPair& flow_pair_;
  std::size_t index_;
  std::vector<ReadWriteSlots> slots_;
};

/// The sets of target slots that no batch holds. The most recently released is at the back.
using TargetSlotPool = std::deque<TargetSlots*>;

/// A segment handle, and the state of its target when it was opened.
struct SegmentHandleRecord {
  SegmentID id = 0;
  std::uint64_t generation = 0;  ///< The latest of the target's registrations that it can know.
  /// That registration was current for the whole `openSegment` call.
  bool generation_certain = false;
  /// The flow pair's fence count when it was opened. The next fence revokes it.
  std::uint64_t fences = 0;
  /// The handle is a named segment, or was opened before the buffer existed. Its tasks therefore
  /// refer to whatever the target has registered when they are submitted, within the same
  /// incarnation of the target.
  bool follows_target = false;
  std::uint64_t incarnation = 0;
};

class BatchBuffers {
 public:
  BatchBuffers(FlowPair& flow_pair, std::size_t index);

  SlotRegion& local() { return local_; }
  /// Whether its batch has been submitted, and has not yet returned a terminal status.
  bool busy() const { return busy_; }
  bool available() const { return !busy_ && local_.state() != SlotRegion::State::kUnregistering; }
  /// The number of its latest batch.
  std::uint64_t number() const { return number_; }
  std::size_t size() const { return size_; }
  TaskRecord& task(std::size_t index) { return tasks_[index].task; }
  bool hasPendingTask() const;
  std::optional<std::uint64_t> pendingTaskMissingData() const;
  /// Returns what a pending task's destination must hold once it reads COMPLETED, or nullopt if
  /// that cannot be checked.
  std::optional<DestinationCheck> destinationCheck(std::size_t index) const;
  void recordMismatch(std::size_t index, const DestinationMismatch& mismatch) {
    if (!tasks_[index].carried_over) tasks_[index].delivery.mismatch_at_completion = mismatch;
  }

  void beginBatch(std::uint64_t number);
  /// Prepares both ends for the task, and returns its request without the handle and the timeout.
  Request load(const TaskRecord& task);
  /// Call it when the engine has accepted the batch, and so has set the deadlines of its tasks.
  void onAccepted();
  /// Call it when the engine has rejected the batch. It discards the loaded tasks.
  void unload();
  /// Call it at the instant that the task's end has been written to its record. It checks the
  /// destination, publishes the end, and scrubs the local buffer if that is allowed.
  void finish(std::size_t index);
  /// Overwrites the batch's target slots, as a target that reuses the memory after a fence would.
  void reclaim();
  /// Call it when the target is about to register again. A task that is not bound to one
  /// registration, and was submitted only just before, is indistinguishable from one meant for the
  /// new registration, so it is allowed to land there.
  void carryOver();
  void endBatch();

  BatchID batch = 0;             ///< The engine's batch, which may be kept after it has ended.
  SegmentHandleRecord handle{};  ///< The handle through which the batch was submitted.
  TimePoint deadline{};          ///< The tasks' deadline and, once they have ended, the batch's.

 private:
  /// A task of the batch, with its two slots.
  struct TrackedTask {
    Slot* local = nullptr;
    Slot* remote = nullptr;
    TaskRecord task{};
    ExpectedSlotWrite delivery{};
    bool carried_over = false;
    /// All of its data landed in a registration that has since been replaced.
    bool landed_before = false;

    /// Returns null for a write that must fail, since that must change nothing.
    Slot* destination() const;
    bool isMissingData() const;
  };

  void addTrackedTask();
  bool mayMeanNextRegistration(const TaskRecord& task) const;
  /// Whether it is a write that the engine may still send to the target's next registration, though
  /// its batch has been freed. That ends when the local buffers have been unregistered.
  bool outlivesBatch(const TrackedTask& tracked) const;
  TimePoint engineNow() const;
  /// Returns the time until which a failed write may still land, on the engines' clocks.
  TimePoint lateWriteLimit(const TaskRecord& task) const;
  /// At that time, has the target overwrite the ranges of the slot that failed writes have left
  /// undefined.
  void reclaimAt(Slot& slot, TimePoint time);

  FlowPair& flow_pair_;
  std::size_t index_;
  SlotRegion local_;
  TargetSlots own_slots_;
  TargetSlots* target_slots_ = nullptr;
  std::deque<TrackedTask> tasks_;
  std::size_t size_ = 0;
  std::uint64_t number_ = 0;
  std::uint64_t local_generation_ = 0;  ///< The registration of `local_` that the batch uses.
  TimePoint accepted_at_{};             ///< This time is on the engines' clocks.
  bool busy_ = false;
};

}  // namespace moonquake::harness
