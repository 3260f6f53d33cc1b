// One task's worth of memory between guard bytes, and a record of what each of its bytes should be.
//
// Nothing in it is overwritten before it has been checked, so a stray write is found even if a
// later task covers it. Lengths are a task's; its range always begins at `data()`.
#pragma once

#include "harness/workload/data_pattern.h"
#include "harness/workload/destination_check.h"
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
  History& history;
  Memory& memory;
  Pattern pattern;
  std::size_t max_bytes_in_use = SIZE_MAX;
  std::size_t bytes_in_use = 0;
  bool exhausted = false;  ///< A batch was held back, as it might have exceeded the most.
  /// Runs the closure at that time of the run, whichever nodes are alive by then.
  std::function<void(TimePoint, Closure)> schedule{};
};

/// A task's data, on its way into a slot.
struct Delivery {
  Stamp stamp{};
  std::size_t length = 0;
  /// The stamps that the range held before; empty if that is not known.
  std::vector<Stamp> displaced{};
  /// The slot was wiped while the task was outstanding, and `missing` says how it was just before.
  bool sealed = false;
  std::optional<Damage> missing{};
  /// What was wrong at the instant of completion, if the engine's process has looked.
  std::optional<Glimpse> glimpse{};
};

class Slot {
 public:
  static constexpr std::size_t kGuard = 128;
  /// The memory that a slot for tasks of up to `capacity` bytes takes.
  static std::uint64_t footprint(std::uint64_t capacity);

  /// Memory is touched only as far as tasks reach, and is filled with `background` then. A packed
  /// slot's memory ends with its capacity, and the first `kGuard` bytes are not its own.
  Slot(SlotContext& context, Place place, std::span<std::byte> memory, Stamp background);

  std::byte* data() const { return memory_.data() + kGuard; }

  /// The application writes the range.
  void write(Stamp stamp, std::size_t length);

  /// Lets a task write the range. The delivery must stay where it is until `close`.
  void open(Delivery& delivery, Stamp stamp, std::size_t length);
  Destination destination(const Delivery& delivery) const;
  /// What the range lacks of the delivery, if anything.
  std::optional<Damage> missing(const Delivery& delivery) const;
  /// Its task has ended. Unless it `arrived`, the range is undefined until it is next written.
  void close(Delivery& delivery, bool arrived);
  /// A write that did not arrive may still land until then, on the engines' clocks.
  void allowLateWriteUntil(TimePoint time);
  /// Fills the undefined ranges and watches them again, unless a write may still land at `now`.
  void reclaimUndefined(Stamp stamp, TimePoint now);
  /// Stops watching a range whose damage has been reported, until it is next written.
  void disregard(std::size_t length);

  /// Whether it is known what each byte should be.
  bool defined() const;

  /// Checks the range and the guards on either side of it, and watches them from now on.
  void watch(std::size_t length);
  /// Checks all that is watched.
  void audit() { audit(0, watched(), false); }

  /// Checks all of it, then fills it with a new background.
  void wipe(Stamp background);

 private:
  enum class Content : std::uint8_t {
    kExact,
    kTorn,  ///< A task may have written any part of it.
    kUnknown,
  };

  /// It begins where the one before it ends.
  struct Extent {
    std::size_t end = 0;
    Content content = Content::kExact;
    Stamp stamp{};
  };

  std::size_t floor() const { return place_.packed ? kGuard : 0; }
  std::size_t watched() const { return extents_.empty() ? floor() : extents_.back().end; }
  void fill(Stamp stamp, std::size_t begin, std::size_t end);
  std::size_t mismatch(Stamp stamp, std::size_t begin, std::size_t end) const;
  /// The aligned one that holds `offset`; none beyond the slot.
  std::optional<std::uint64_t> word(std::size_t offset) const;
  std::optional<Stamp> identify(std::size_t offset) const;
  void assign(std::size_t begin, Extent extent);
  void audit(std::size_t begin, std::size_t end, bool beside);
  std::optional<Damage> compare(Stamp stamp, std::size_t begin, std::size_t end) const;
  std::optional<Damage> searchTorn(std::size_t begin, std::size_t end) const;
  void nameSource(Damage& damage, std::size_t offset) const;

  SlotContext& context_;
  Place place_;
  std::span<std::byte> memory_;
  Stamp background_;
  std::vector<Extent> extents_;
  Delivery* awaited_ = nullptr;
  TimePoint late_write_until_{};  ///< Of the writes that have failed since it was last defined.
};

}  // namespace moonquake::harness
