#include <algorithm>

#include "harness/bench/probe/probes.h"

namespace moonquake::bench {

NamedResults compareInterleaved(Duration time, const TimedWorkload& ours,
                                const TimedWorkload& theirs) {
  using Clock = std::chrono::steady_clock;
  const Duration interval = std::min<Duration>(time / 4, std::chrono::milliseconds(10));
  const auto cost_of = [interval](const TimedWorkload& workload) {
    const Clock::time_point start = Clock::now();
    const auto requests = static_cast<double>(workload(interval));
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / requests;
  };

  std::vector<std::array<double, 2>> pairs;
  for (const Clock::time_point end = Clock::now() + 2 * time;
       pairs.empty() || Clock::now() < end;) {
    std::array<double, 2> costs{};
    const std::size_t first = pairs.size() % 2;
    for (const std::size_t side : {first, 1 - first})
      costs[side] = cost_of(side == 0 ? ours : theirs);
    pairs.push_back(costs);
  }
  const auto middle = pairs.begin() + std::ssize(pairs) / 2;
  std::ranges::nth_element(pairs, middle, {}, [](const auto& pair) { return pair[0] / pair[1]; });
  return {{"ours", (*middle)[0]}, {"theirs", (*middle)[1]}};
}

}  // namespace moonquake::bench
