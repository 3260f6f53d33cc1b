#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <deque>

namespace moonquake::rdma {

/// Estimates one connection's throughput from its recent completions, and from that how long more
/// work would take. Only the time during which it had work counts.
class RateEstimator {
 public:
  bool measured() const { return measured_; }
  std::uint64_t queuedCost() const { return queued_cost_; }
  /// Returns when it last completed work, or got work after being idle.
  TimePoint lastProgressAt() const { return last_progress_at_; }

  void onPosted(std::uint64_t bytes, TimePoint now) {
    if (costs_.empty()) last_progress_at_ = now;
    queued_cost_ += costs_.emplace_back(costOf(bytes));
  }

  /// Takes the completion of the oldest work as a sample. Old samples decay with time and not with
  /// their number, because one poll finds many completions at once.
  void onCompleted(TimePoint now) {
    const auto nanos = static_cast<double>((now - last_progress_at_).count());
    const double decay = measured_ ? kDecayNanos / (kDecayNanos + nanos) : 0;
    sampled_nanos_ = decay * sampled_nanos_ + std::max(nanos, measured_ ? 0.0 : 1.0);
    sampled_cost_ = decay * sampled_cost_ + static_cast<double>(costs_.front());
    queued_cost_ -= costs_.front();
    costs_.pop_front();
    last_progress_at_ = now;
    measured_ = true;
  }

  /// Makes the next sample replace all earlier ones.
  void reset() { measured_ = false; }

  Duration timeToSend(std::uint64_t bytes) const { return timeFor(costOf(bytes)); }
  Duration timeToDrain() const { return timeFor(queued_cost_); }
  /// Returns the time until `bytes` more would complete. The estimate grows for as long as the
  /// connection is silent.
  Duration timeToFinish(std::uint64_t bytes, TimePoint now) const {
    return timeFor(queued_cost_ + costOf(bytes)) + silentFor(now);
  }
  /// Does the same for a path that is bound by latency and not by bandwidth, on which more work in
  /// flight costs no time.
  Duration timeToFinishIfLatencyBound(std::uint64_t bytes, TimePoint now) const {
    return timeFor(std::max(queued_cost_, costOf(bytes))) + silentFor(now);
  }
  /// Returns the time in which it would finish its own work and the other connection's.
  Duration timeToTakeOver(const RateEstimator& other) const {
    return timeFor(queued_cost_ + other.queued_cost_);
  }

 private:
  static constexpr double kDecayNanos = 250'000;

  /// A work request costs about as much time as 4 KiB of payload.
  static std::uint64_t costOf(std::uint64_t bytes) { return bytes + 4096; }

  Duration timeFor(std::uint64_t cost) const {
    return Duration(
        static_cast<Duration::rep>(static_cast<double>(cost) * sampled_nanos_ / sampled_cost_));
  }
  Duration silentFor(TimePoint now) const {
    return costs_.empty() ? Duration(0) : now - last_progress_at_;
  }

  std::deque<std::uint64_t> costs_;
  std::uint64_t queued_cost_ = 0;
  TimePoint last_progress_at_;
  // Until the first sample, the link is assumed to run at 80 Gb/s.
  double sampled_nanos_ = 1;
  double sampled_cost_ = 10;
  bool measured_ = false;
};

}  // namespace moonquake::rdma
