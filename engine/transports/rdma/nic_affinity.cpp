#include "engine/transports/rdma/nic_affinity.h"

#include <algorithm>
#include <climits>

namespace moonquake::rdma {
namespace {

int detourAt(const Detours& detours, std::size_t nic) {
  return nic < detours.size() ? detours[nic] : 0;
}

std::vector<std::size_t> nearestNics(const Detours& detours, std::size_t count) {
  std::vector<std::size_t> nics;
  for (std::size_t nic = 0; nic < count; ++nic) {
    if (detourAt(detours, nic) == 0) nics.push_back(nic);
  }
  return nics;
}

}  // namespace

int detourOf(const Ends& ends, std::size_t local_nic, std::size_t remote_nic) {
  return detourAt(ends.local, local_nic) + detourAt(ends.remote, remote_nic);
}

bool keepNearest(std::vector<Rail*>& rails, const Ends& ends) {
  const auto rank = [&ends](const Rail* rail) {
    return std::pair(detourOf(ends, rail->nic().index(), rail->endpoint()->remoteNic()),
                     rail->kind() == Rail::Kind::kCrossing);
  };
  std::pair best(INT_MAX, true);
  for (const Rail* rail : rails) best = std::min(best, rank(rail));
  std::erase_if(rails, [&](const Rail* rail) { return rank(rail) != best; });
  return best.first > 0;
}

std::vector<std::pair<std::size_t, std::size_t>> nearestPairs(const Ends& ends,
                                                              std::size_t local_nics,
                                                              std::size_t remote_nics) {
  const std::vector<std::size_t> here = nearestNics(ends.local, local_nics);
  const std::vector<std::size_t> there = nearestNics(ends.remote, remote_nics);
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  if (here.empty() || there.empty()) return pairs;
  for (std::size_t i = 0; i < std::max(here.size(), there.size()); ++i) {
    pairs.emplace_back(here[i % here.size()], there[i % there.size()]);
  }
  return pairs;
}

}  // namespace moonquake::rdma
