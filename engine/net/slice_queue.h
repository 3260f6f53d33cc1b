#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <vector>

#include "engine/net/job.h"

namespace moonquake {

/// Work that waits for a connection. A job waits in one piece, and is cut as it leaves, so its cost
/// here does not grow with its size.
class SliceQueue {
 public:
  bool empty() const { return waiting_.empty(); }

  void add(const std::shared_ptr<Job>& job) { waiting_.push_back({job, 0, job->length}); }

  /// For a slice that was taken and did not land. It goes before all the rest.
  void giveBack(Slice slice) {
    slice.job->sliceReturned();
    if (slice.job->wanted()) waiting_.push_front(std::move(slice));
  }

  /// What would leave next, or null.
  const Slice* front() {
    while (!empty() && !waiting_.front().job->wanted()) waiting_.pop_front();
    return empty() ? nullptr : &waiting_.front();
  }

  /// Cuts up to `max_bytes` off `front()`.
  Slice take(std::uint64_t max_bytes) {
    Slice& rest = waiting_.front();
    if (rest.length > max_bytes) {
      Slice cut{rest.job, rest.offset, max_bytes};
      rest.offset += max_bytes;
      rest.length -= max_bytes;
      return cut;
    }
    Slice whole = std::move(rest);
    waiting_.pop_front();
    return whole;
  }

  /// Takes `front()` out of the way of the rest, until `takeBack` or `review`.
  void setAside() {
    aside_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }

  void takeBack() {
    for (; !aside_.empty(); aside_.pop_back()) waiting_.push_front(std::move(aside_.back()));
  }

  /// Shows `visit` every waiting job, and drops those that are then no longer wanted.
  template <typename Visit>
  void review(Visit visit) {
    takeBack();
    for (const Slice& slice : waiting_) visit(*slice.job);
    std::erase_if(waiting_, [](const Slice& slice) { return !slice.job->wanted(); });
  }

 private:
  std::deque<Slice> waiting_;
  std::vector<Slice> aside_;
};

}  // namespace moonquake
