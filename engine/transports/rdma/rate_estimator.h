#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <deque>

namespace moonquake::rdma {

/// How fast one connection has lately finished its work, and so when it would finish more. Only
/// time in which it had work counts.
class Pace {
 public:
  bool measured() const { return measured_; }
  std::uint64_t queued() const { return queued_; }
  /// When it last finished something, or began after being idle.
  TimePoint since() const { return since_; }

  void add(std::uint64_t bytes, TimePoint now) {
    if (queue_.empty()) since_ = now;
    queued_ += queue_.emplace_back(weightOf(bytes));
  }

  /// The oldest. Old samples fade with time, not with count, as one poll finds many at once.
  void finish(TimePoint now) {
    const auto nanos = static_cast<double>((now - since_).count());
    const double kept = measured_ ? kMemoryNanos / (kMemoryNanos + nanos) : 0;
    nanos_ = kept * nanos_ + std::max(nanos, measured_ ? 0.0 : 1.0);
    weight_ = kept * weight_ + static_cast<double>(queue_.front());
    queued_ -= queue_.front();
    queue_.pop_front();
    since_ = now;
    measured_ = true;
  }

  /// The next sample stands alone.
  void forget() { measured_ = false; }

  Duration toCarry(std::uint64_t bytes) const { return timeFor(weightOf(bytes)); }
  Duration toDrain() const { return timeFor(queued_); }
  /// Until so many more bytes would be done. A connection that has gone quiet looks ever slower.
  Duration toFinish(std::uint64_t bytes, TimePoint now) const {
    return timeFor(queued_ + weightOf(bytes)) + quietFor(now);
  }
  /// The same, if it is distance and not bandwidth that bounds it, so that more in flight is free.
  Duration toFinishIfFar(std::uint64_t bytes, TimePoint now) const {
    return timeFor(std::max(queued_, weightOf(bytes))) + quietFor(now);
  }
  Duration toTakeOver(const Pace& other) const { return timeFor(queued_ + other.queued_); }

 private:
  static constexpr double kMemoryNanos = 250'000;

  /// A work request costs about as much as 4 KiB of payload.
  static std::uint64_t weightOf(std::uint64_t bytes) { return bytes + 4096; }

  Duration timeFor(std::uint64_t weight) const {
    return Duration(static_cast<Duration::rep>(static_cast<double>(weight) * nanos_ / weight_));
  }
  Duration quietFor(TimePoint now) const { return queue_.empty() ? Duration(0) : now - since_; }

  std::deque<std::uint64_t> queue_;
  std::uint64_t queued_ = 0;
  TimePoint since_;
  // Until it is measured, it is taken for a link of 80 Gb/s.
  double nanos_ = 1;
  double weight_ = 10;
  bool measured_ = false;
};

}  // namespace moonquake::rdma
