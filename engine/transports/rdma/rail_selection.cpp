#include "engine/transports/rdma/rail_selection.h"

#include <algorithm>
#include <climits>

namespace moonquake::rdma {
namespace {

int detourAt(const NicDetours& detours, std::size_t nic) {
  return nic < detours.size() ? detours[nic] : 0;
}

std::vector<std::size_t> nearestNics(const NicDetours& detours, std::size_t count) {
  std::vector<std::size_t> nics;
  for (std::size_t nic = 0; nic < count; ++nic) {
    if (detourAt(detours, nic) == 0) nics.push_back(nic);
  }
  return nics;
}

}  // namespace

int detourOf(const NicAffinity& affinity, std::size_t local_nic, std::size_t remote_nic) {
  return detourAt(affinity.local, local_nic) + detourAt(affinity.remote, remote_nic);
}

bool keepNearestRails(std::vector<Rail*>& rails, const NicAffinity& affinity) {
  const auto rank = [&affinity](const Rail* rail) {
    return std::pair(detourOf(affinity, rail->nic().index(), rail->endpoint()->remoteNic()),
                     rail->role() == Rail::Role::kCross);
  };
  std::pair best(INT_MAX, true);
  for (const Rail* rail : rails) best = std::min(best, rank(rail));
  std::erase_if(rails, [&](const Rail* rail) { return rank(rail) != best; });
  return best.first > 0;
}

std::vector<std::pair<std::size_t, std::size_t>> nearestNicPairs(const NicAffinity& affinity,
                                                                 std::size_t local_nics,
                                                                 std::size_t remote_nics) {
  const std::vector<std::size_t> local = nearestNics(affinity.local, local_nics);
  const std::vector<std::size_t> remote = nearestNics(affinity.remote, remote_nics);
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  if (local.empty() || remote.empty()) return pairs;
  for (std::size_t i = 0; i < std::max(local.size(), remote.size()); ++i) {
    pairs.emplace_back(local[i % local.size()], remote[i % remote.size()]);
  }
  return pairs;
}

namespace {

constexpr int kTakeoverSpeedup = 16;
constexpr Duration kMaxRateAge = std::chrono::seconds(1);

/// Estimates within a quarter of each other count as equal.
bool clearlyFaster(Duration a, Duration b) { return a + a / 4 < b; }

/// Tracks the rail with the shortest estimate so far. On a tie the earlier one wins.
struct FastestRail {
  void consider(std::size_t candidate_index, Duration candidate_time) {
    if (index != SIZE_MAX && !clearlyFaster(candidate_time, time)) return;
    index = candidate_index;
    time = candidate_time;
  }

  std::size_t index = SIZE_MAX;
  Duration time{0};
};

}  // namespace

Rail* pickFastestRail(std::span<Rail* const> rails, std::uint64_t bytes, TimePoint now,
                      std::size_t& round_robin) {
  FastestRail best;
  FastestRail best_available;
  for (std::size_t i = 0; i < rails.size(); ++i) {
    const std::size_t index = (round_robin + i) % rails.size();
    Endpoint& endpoint = *rails[index]->endpoint();
    const Duration time = endpoint.rate().timeToFinish(bytes, now);
    best.consider(index, time);
    if (endpoint.canAcceptSlice()) best_available.consider(index, time);
  }
  if (best_available.index == SIZE_MAX) return nullptr;

  for (const Rail* rail : rails) {
    Endpoint& endpoint = *rail->endpoint();
    if (endpoint.in_flight.empty() &&
        clearlyFaster(best.time, endpoint.rate().timeToFinish(bytes, now)))
      endpoint.markSkipped();
  }
  Rail* rail = rails[best_available.index];
  const bool best_can_accept = rails[best.index]->endpoint()->canAcceptSlice();
  if (!best_can_accept &&
      clearlyFaster(best.time, rail->endpoint()->rate().timeToFinishIfLatencyBound(bytes, now)))
    return nullptr;
  round_robin = best_available.index + 1;
  return rail;
}

bool anyRailOutpaces(RailList rails, const Rail& slow, TimePoint now) {
  const RateEstimator& slow_rate = slow.endpoint()->rate();
  return std::ranges::any_of(rails, [&](const auto& other) {
    if (other.get() == &slow || !other->up()) return false;
    const RateEstimator& rate = other->endpoint()->rate();
    // The latency is added because under congestion a rate can look high by chance, but a latency
    // cannot look low.
    const Duration takeover_time =
        rate.timeToTakeOver(slow_rate) + other->endpoint()->watchdog().latency();
    return rate.measured() && now - rate.lastProgressAt() < kMaxRateAge &&
           kTakeoverSpeedup * takeover_time < slow_rate.timeToDrain();
  });
}

}  // namespace moonquake::rdma
