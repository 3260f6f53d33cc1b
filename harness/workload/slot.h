// The memory for one task, between guard bytes, together with a model of what each byte should
// hold.
//
// Nothing in a slot is overwritten before it has been verified, so a stray write is detected even
// if a later task covers it. A `length` is the length of a task, whose range always begins at
// `data()`.
#pragma once

#include "harness/workload/data_pattern.h"
#include "harness/workload/history_records.h"
#include "harness/workload/run_history.h"
#include "harness/workload/slot_memory.h"

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace moonquake::harness {

/// What all of a run's slots share.
struct SlotContext {
  RunHistory& history;
  SlotMemory& memory;
  DataPattern pattern;
  std::size_t max_bytes_in_use = SIZE_MAX;
  std::size_t bytes_in_use = 0;
  bool exhausted = false;  ///< A batch was not submitted, since it might have exceeded the limit.
  /// Runs the closure at that time on the run's clock, whichever nodes are alive by then.
  std::function<void(TimePoint, Closure)> schedule{};
};

/// The data that an outstanding task is expected to write into a slot.
struct ExpectedSlotWrite {
  PatternTag tag{};
  std::size_t length = 0;
  /// The tags that the range held before. It is empty if they are not known.
  std::vector<PatternTag> previous_tags{};
  /// The slot was wiped while the task was outstanding. `missing` then holds the result of the
  /// check just before the wipe.
  bool wiped = false;
  std::optional<Corruption> missing{};
  /// What was wrong at the instant of completion, if the engine's process has checked.
  std::optional<DestinationMismatch> mismatch_at_completion{};
};

class Slot {
 public:
  static constexpr std::size_t kGuard = 128;
  /// Returns the memory needed by a slot for tasks of up to `capacity` bytes.
  static std::uint64_t bytesNeeded(std::uint64_t capacity);

  /// Memory is filled with `background` lazily, only as far as tasks reach. A packed slot's memory
  /// ends at its capacity, and its first `kGuard` bytes belong to other slots.
  Slot(SlotContext& context, SlotLocation location, std::span<std::byte> memory,
       PatternTag background);

  std::byte* data() const { return memory_.data() + kGuard; }

  /// Fills the range on behalf of the application.
  void write(PatternTag tag, std::size_t length);

  /// Allows a task to write the range. `delivery` must stay at the same address until `close`.
  void open(ExpectedSlotWrite& delivery, PatternTag tag, std::size_t length);
  DestinationCheck destination(const ExpectedSlotWrite& delivery) const;
  /// Returns how the range differs from the delivery's data, if it does.
  std::optional<Corruption> missing(const ExpectedSlotWrite& delivery) const;
  /// Call it when the task has ended. Unless its data `arrived`, the range is undefined until it is
  /// next written.
  void close(ExpectedSlotWrite& delivery, bool arrived);
  /// Makes the range undefined, for a write that may still land though its task is no longer open.
  void allowLateWrite(std::size_t length);
  /// Allows a failed write to land until that time, on the engines' clocks.
  void allowLateWriteUntil(TimePoint time);
  /// Fills the undefined ranges and watches them again, unless a write may still land at `now`.
  void reclaimUndefined(PatternTag tag, TimePoint now);
  /// Stops verifying a range whose corruption has been reported, until it is next written.
  void stopWatching(std::size_t length);

  /// Whether the expected value of every byte is known.
  bool defined() const;

  /// Verifies the range and the guards on either side of it, and watches them from now on.
  void watch(std::size_t length);
  /// Verifies every watched byte.
  void verify() { verify(0, watched(), false); }

  /// Verifies the whole slot, and then fills it with a new background.
  void wipe(PatternTag background);

 private:
  enum class ContentState : std::uint8_t {
    kExact,
    kTorn,  ///< A task may have written any part of it.
    kUnknown,
  };

  /// A run of bytes in the same state. It begins where the previous extent ends.
  struct Extent {
    std::size_t end = 0;
    ContentState content = ContentState::kExact;
    PatternTag tag{};
  };

  std::size_t firstOwnByte() const { return location_.packed ? kGuard : 0; }
  std::size_t watched() const { return extents_.empty() ? firstOwnByte() : extents_.back().end; }
  void fill(PatternTag tag, std::size_t begin, std::size_t end);
  std::size_t mismatch(PatternTag tag, std::size_t begin, std::size_t end) const;
  /// Returns the aligned word that contains `offset`, or nullopt beyond the slot.
  std::optional<std::uint64_t> word(std::size_t offset) const;
  std::optional<PatternTag> identify(std::size_t offset) const;
  void assign(std::size_t begin, Extent extent);
  void verify(std::size_t begin, std::size_t end, bool adjacent);
  std::optional<Corruption> compare(PatternTag tag, std::size_t begin, std::size_t end) const;
  std::optional<Corruption> checkTornRange(std::size_t begin, std::size_t end) const;
  void identifySource(Corruption& corruption, std::size_t offset) const;

  SlotContext& context_;
  SlotLocation location_;
  std::span<std::byte> memory_;
  PatternTag background_;
  std::vector<Extent> extents_;
  ExpectedSlotWrite* open_delivery_ = nullptr;
  /// The latest limit among the writes that have failed since the slot was last fully defined.
  TimePoint late_write_until_{};
};

}  // namespace moonquake::harness
