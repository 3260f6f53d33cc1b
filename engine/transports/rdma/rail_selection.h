// Spreads slices over a peer's rails by their measured rates. The functions take any type of rail,
// so that they depend on no QP or channel. Of its `endpoint()` they use `rate()`, `watchdog()`,
// `in_flight`, `canAcceptSlice()` and `markSkipped()`, as Endpoint defines them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/transports/rdma/rate_estimator.h"

namespace moonquake::rdma {

/// Chooses the rail for each slice to one peer.
class RailSelector {
 public:
  /// Returns the rail that would finish `bytes` soonest. All the rails must be up. Returns null if
  /// it is better to wait for a rail that is full. Rails with similar estimates are used
  /// round-robin. An idle rail that is clearly slower than the best is marked as skipped.
  template <typename RailType>
  RailType* pickFastest(const std::vector<RailType*>& rails, std::uint64_t bytes, TimePoint now) {
    Fastest best;
    Fastest best_available;
    for (std::size_t i = 0; i < rails.size(); ++i) {
      const std::size_t index = (next_index_ + i) % rails.size();
      auto& endpoint = *rails[index]->endpoint();
      const Duration time = endpoint.rate().timeToFinish(bytes, now);
      best.consider(index, time);
      if (endpoint.canAcceptSlice()) best_available.consider(index, time);
    }
    if (best_available.index == SIZE_MAX) return nullptr;

    for (RailType* rail : rails) {
      auto& endpoint = *rail->endpoint();
      if (endpoint.in_flight.empty() &&
          clearlyFaster(best.time, endpoint.rate().timeToFinish(bytes, now)))
        endpoint.markSkipped();
    }
    RailType* rail = rails[best_available.index];
    const bool best_can_accept = rails[best.index]->endpoint()->canAcceptSlice();
    if (!best_can_accept &&
        clearlyFaster(best.time, rail->endpoint()->rate().timeToFinishIfLatencyBound(bytes, now)))
      return nullptr;
    next_index_ = best_available.index + 1;
    return rail;
  }

 private:
  /// Estimates within a quarter of each other count as equal.
  static bool clearlyFaster(Duration a, Duration b) { return a + a / 4 < b; }

  /// Tracks the rail with the shortest estimate so far. On a tie the earlier one wins.
  struct Fastest {
    void consider(std::size_t candidate_index, Duration candidate_time) {
      if (index != SIZE_MAX && !clearlyFaster(candidate_time, time)) return;
      index = candidate_index;
      time = candidate_time;
    }

    std::size_t index = SIZE_MAX;
    Duration time{0};
  };

  std::size_t next_index_ = 0;
};

/// Returns whether another rail that is up could finish its own work and the slow rail's in under a
/// sixteenth of the time that the slow rail needs. A rate that is a second old is not trusted.
/// `rails` is a range of pointers.
template <typename RailType>
bool anyRailOutpaces(const auto& rails, const RailType& slow, TimePoint now) {
  constexpr int kTakeoverSpeedup = 16;
  static constexpr Duration kMaxRateAge = std::chrono::seconds(1);
  const RateEstimator& slow_rate = slow.endpoint()->rate();
  return std::ranges::any_of(rails, [&](const auto& other) {
    if (&*other == &slow || !other->up()) return false;
    const RateEstimator& rate = other->endpoint()->rate();
    // The latency is added because under congestion a rate can look high by chance, but a latency
    // cannot look low.
    const Duration takeover_time =
        rate.timeToTakeOver(slow_rate) + other->endpoint()->watchdog().latency();
    return rate.measured() && now - rate.lastProgressAt() < kMaxRateAge &&
           kTakeoverSpeedup * takeover_time < slow_rate.timeToDrain();
  });
}

/// Returns the most bytes that one chain may carry on a rail that has room for `free_wrs` more work
/// requests. It is at least one slice.
inline std::uint64_t chainByteLimit(const RateEstimator& rate, Duration watchdog_period,
                                    std::uint64_t slice_bytes, std::uint64_t free_wrs) {
  constexpr std::uint64_t kMaxChainLength = 16;
  // A chain generates no completion until its end, so it must be short enough not to look like a
  // dead rail.
  constexpr int kChainsPerWatchdogPeriod = 16;
  if (!rate.measured()) return slice_bytes;
  const Duration time_per_slice = std::max(rate.timeToSend(slice_bytes), Duration(1));
  const auto slices_in_time =
      static_cast<std::uint64_t>(watchdog_period / kChainsPerWatchdogPeriod / time_per_slice);
  const std::uint64_t count = std::min({kMaxChainLength, slices_in_time, free_wrs});
  return std::max(count * slice_bytes, slice_bytes);
}

}  // namespace moonquake::rdma
