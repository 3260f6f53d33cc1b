#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <memory>

#include "engine/transports/common/attempt.h"

namespace moonquake {

/// Work that waits for a connection. A job waits in one piece, and is cut as it leaves, so its cost
/// here does not grow with its size. Jobs of one priority leave in order, and the priorities that
/// have work share the bytes 16 to 4 to 1.
class SliceQueue {
 public:
  bool empty() const {
    return std::ranges::all_of(lines_, [](const Line& line) { return line.waiting.empty(); });
  }

  /// How many pieces wait, of which some may no longer be wanted.
  std::size_t size() const {
    std::size_t count = 0;
    for (const Line& line : lines_) count += line.waiting.size();
    return count;
  }

  void add(const std::shared_ptr<Job>& job) {
    if (spare_.empty()) spare_.emplace_back();
    spare_.front() = {job, 0, job->length};
    join(*job).splice(join(*job).end(), spare_, spare_.begin());
  }

  /// For a slice that was taken and did not land. It goes before the rest of its priority.
  void giveBack(Slice slice) {
    slice.job->sliceReturned();
    if (slice.job->wanted()) join(*slice.job).push_front(std::move(slice));
  }

  /// What would leave next, or null.
  const Slice* front() {
    for (auto& [waiting, finish] : lines_) {
      while (!waiting.empty() && !waiting.front().job->wanted()) waiting.pop_front();
    }
    return empty() ? nullptr : &due().waiting.front();
  }

  /// Cuts up to `max_bytes` off `front()`.
  Slice take(std::uint64_t max_bytes) {
    Line& line = due();
    Slice& rest = line.waiting.front();
    clock_ = line.finish;
    line.finish += (std::min(rest.length, max_bytes) + kSliceCost) << (2 * rest.job->priority);
    // A priority that is idle saves nothing up, and so is never half the clock's round behind.
    for (Line& other : lines_) {
      if (debt(other) < 0) other.finish = clock_;
    }
    if (rest.length > max_bytes) {
      Slice cut{rest.job, rest.offset, max_bytes};
      rest.offset += max_bytes;
      rest.length -= max_bytes;
      return cut;
    }
    Slice whole = std::move(rest);
    spare_.splice(spare_.begin(), line.waiting, line.waiting.begin());
    if (spare_.size() > kMostSpare) spare_.pop_front();
    return whole;
  }

  /// Takes `front()` out of the way of the rest, until `takeBack` or `review`.
  void setAside() {
    std::list<Slice>& waiting = due().waiting;
    aside_.splice(aside_.begin(), waiting, waiting.begin());
  }

  void takeBack() {
    while (!aside_.empty()) {
      std::list<Slice>& waiting = join(*aside_.front().job);
      waiting.splice(waiting.begin(), aside_, aside_.begin());
    }
  }

  /// Shows `visit` every waiting job, and drops those that are then no longer wanted.
  template <typename Visit>
  void review(Visit visit) {
    takeBack();
    for (auto& [waiting, finish] : lines_) {
      for (const Slice& slice : waiting) visit(*slice.job);
      waiting.remove_if([](const Slice& slice) { return !slice.job->wanted(); });
    }
  }

 private:
  /// In bytes, so that a flood of tiny tasks uses up its share too.
  static constexpr std::uint64_t kSliceCost = 1024;
  static constexpr std::size_t kMostSpare = 256;

  /// Start-time fair queueing. The clock counts weighted bytes, and may wrap round.
  struct Line {
    std::list<Slice> waiting;  // Not a deque, which allocates even while it is empty.
    std::uint64_t finish = 0;  ///< When its last slice has been paid for.
  };

  std::int64_t debt(const Line& line) const {
    return static_cast<std::int64_t>(line.finish - clock_);
  }

  std::list<Slice>& join(const Job& job) { return lines_[job.priority].waiting; }

  /// Some line has work.
  Line& due() {
    return *std::ranges::min_element(lines_, {}, [this](const Line& line) {
      return line.waiting.empty() ? INT64_MAX : debt(line);
    });
  }

  std::array<Line, PRIO_LOW + 1> lines_;
  std::list<Slice> aside_;  ///< The latest first.
  std::list<Slice> spare_;  ///< Empty places, so that a steady flow allocates none.
  std::uint64_t clock_ = 0;
};

}  // namespace moonquake
