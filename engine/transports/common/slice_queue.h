#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <memory>

#include "engine/transports/common/attempt.h"

namespace moonquake {

/// The work that is waiting for a connection. An attempt is queued whole and is cut into slices as
/// it leaves, so its cost here does not grow with its size. Attempts of one priority leave in
/// order, except that one with an earlier deadline goes ahead. The priorities that have work share
/// the bytes in the ratio 16:4:1.
class SliceQueue {
 public:
  bool empty() const {
    return std::ranges::all_of(classes_,
                               [](const PriorityClass& cls) { return cls.slices.empty(); });
  }

  /// Returns the number of queued entries, some of which may belong to attempts that have failed.
  std::size_t size() const {
    std::size_t count = 0;
    for (const PriorityClass& cls : classes_) count += cls.slices.size();
    return count;
  }

  void add(const std::shared_ptr<Attempt>& attempt) { add(Slice{attempt, 0, attempt->length()}); }
  void add(Slice slice) {
    std::list<Slice>& slices = queueOf(*slice.attempt);
    if (free_nodes_.empty()) free_nodes_.emplace_back();
    free_nodes_.front() = std::move(slice);
    slices.splice(positionFor(*free_nodes_.front().attempt, slices), free_nodes_,
                  free_nodes_.begin());
  }

  /// Takes back a slice that did not complete. It goes ahead of the others of its priority.
  void requeue(Slice slice) {
    slice.attempt->onSliceReturned();
    if (slice.attempt->active()) queueOf(*slice.attempt).push_front(std::move(slice));
  }

  /// Returns the entry that would leave next, or null.
  const Slice* front() {
    for (auto& [slices, finish_time] : classes_) {
      while (!slices.empty() && !slices.front().attempt->active()) slices.pop_front();
    }
    return empty() ? nullptr : &nextClass().slices.front();
  }

  /// Removes and returns the leading bytes of `front()`, within both limits.
  Slice take(std::uint64_t max_bytes, std::size_t max_extents = 1) {
    PriorityClass& cls = nextClass();
    Slice& remainder = cls.slices.front();
    const std::uint64_t bytes = remainder.bytesWithin(max_bytes, max_extents);
    virtual_time_ = cls.finish_time;
    cls.finish_time += (bytes + kSliceOverheadBytes) << (2 * remainder.attempt->priority);
    // An idle priority accumulates no credit, so it never lags far enough for the virtual time to
    // wrap around.
    for (PriorityClass& other : classes_) {
      if (lead(other) < 0) other.finish_time = virtual_time_;
    }
    if (bytes < remainder.length) return remainder.splitFront(bytes);
    Slice whole = std::move(remainder);
    free_nodes_.splice(free_nodes_.begin(), cls.slices, cls.slices.begin());
    if (free_nodes_.size() > kMaxFreeNodes) free_nodes_.pop_front();
    return whole;
  }

  /// Makes the first extent of `front()` an entry of its own, and returns that.
  const Slice& isolateFront() {
    std::list<Slice>& slices = nextClass().slices;
    if (const std::uint64_t bytes = slices.front().front().length; bytes < slices.front().length)
      slices.push_front(slices.front().splitFront(bytes));
    return slices.front();
  }

  /// Removes and returns `front()`, without charging its priority for it.
  Slice removeFront() {
    std::list<Slice>& slices = nextClass().slices;
    Slice whole = std::move(slices.front());
    slices.pop_front();
    return whole;
  }

  /// Moves `front()` out of the way of the others, until `resumePostponed` or `visitAndPrune`.
  void postponeFront() {
    std::list<Slice>& slices = nextClass().slices;
    postponed_.splice(postponed_.begin(), slices, slices.begin());
  }

  bool hasPostponed() const { return !postponed_.empty(); }

  void resumePostponed() {
    while (!postponed_.empty()) {
      std::list<Slice>& slices = queueOf(*postponed_.front().attempt);
      slices.splice(slices.begin(), postponed_, postponed_.begin());
    }
  }

  /// Moves `front()` out of the way of the others, until `releaseHeld` or `visitAndPrune`.
  void holdFront() {
    std::list<Slice>& slices = nextClass().slices;
    std::list<Slice>& held = held_[slices.front().attempt->priority];
    held.splice(held.end(), slices, slices.begin());
  }

  bool hasHeld() const {
    return std::ranges::any_of(held_, [](const auto& held) { return !held.empty(); });
  }

  /// Puts the held slices ahead of the others of their priority, in constant time.
  void releaseHeld() {
    for (std::size_t priority = 0; priority < held_.size(); ++priority) {
      std::list<Slice>& slices = classes_[priority].slices;
      slices.splice(slices.begin(), held_[priority]);
    }
  }

  /// Calls `visit` on every queued attempt, and then drops those that are no longer active.
  template <typename Visit>
  void visitAndPrune(Visit visit) {
    resumePostponed();
    releaseHeld();
    for (auto& [slices, finish_time] : classes_) {
      for (const Slice& slice : slices) visit(*slice.attempt);
      slices.remove_if([](const Slice& slice) { return !slice.attempt->active(); });
    }
  }

  /// Calls `visit` on every entry, roughly in the order in which they would leave.
  template <typename Visit>
  void forEach(Visit visit) const {
    std::ranges::for_each(postponed_, visit);
    for (const std::list<Slice>& held : held_) std::ranges::for_each(held, visit);
    for (const PriorityClass& cls : classes_) std::ranges::for_each(cls.slices, visit);
  }

 private:
  /// Each slice is charged this much on top of its length, so that a flood of tiny tasks also uses
  /// up its share.
  static constexpr std::uint64_t kSliceOverheadBytes = 1024;
  static constexpr std::size_t kMaxFreeNodes = 256;
  static constexpr std::size_t kMaxSearchLength = 64;

  /// One priority's queue in start-time fair queueing. Virtual time counts weighted bytes, and may
  /// wrap around.
  struct PriorityClass {
    std::list<Slice> slices;        // A deque would allocate even while it is empty.
    std::uint64_t finish_time = 0;  ///< The virtual time at which its last slice finishes.
  };

  /// Returns how far the class is ahead of the virtual time.
  std::int64_t lead(const PriorityClass& cls) const {
    return static_cast<std::int64_t>(cls.finish_time - virtual_time_);
  }

  /// Only the head of the queue is searched, so that adding takes constant time.
  static std::list<Slice>::iterator positionFor(const Attempt& attempt, std::list<Slice>& slices) {
    const auto is_later = [&attempt](const Slice& other) {
      return other.attempt->route.deadline > attempt.route.deadline;
    };
    if (slices.empty() || !is_later(slices.back())) return slices.end();
    auto position = slices.begin();
    for (std::size_t i = 0; i < kMaxSearchLength; ++i, ++position) {
      if (is_later(*position)) return position;
    }
    return slices.end();
  }

  std::list<Slice>& queueOf(const Attempt& attempt) { return classes_[attempt.priority].slices; }

  /// Returns the class to serve next. At least one must have work.
  PriorityClass& nextClass() {
    return *std::ranges::min_element(classes_, {}, [this](const PriorityClass& cls) {
      return cls.slices.empty() ? INT64_MAX : lead(cls);
    });
  }

  std::array<PriorityClass, PRIO_LOW + 1> classes_;
  std::list<Slice> postponed_;  ///< The most recently postponed slice is first.
  std::array<std::list<Slice>, PRIO_LOW + 1> held_;
  /// Unused list nodes, kept so that a steady flow allocates nothing.
  std::list<Slice> free_nodes_;
  std::uint64_t virtual_time_ = 0;
};

}  // namespace moonquake
