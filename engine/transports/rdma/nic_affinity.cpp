#include "engine/transports/rdma/nic_affinity.h"

#include <algorithm>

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

}  // namespace moonquake::rdma
