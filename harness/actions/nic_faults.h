// What the faults on a NIC's hardware share.
#pragma once

#include <cstddef>
#include <string>

#include "harness/actions/action.h"
#include "harness/actions/nic_fault_injector.h"

namespace moonquake::harness {

/// Sums `visit(Hardware&, nic)` over those of the node's NICs that the fault names.
template <typename Visit>
std::size_t forEachNic(const Strike& strike, NodeIndex node, Visit visit) {
  Hardware* hardware = strike.cluster.hardware(node);
  std::size_t sum = 0;
  for (std::size_t nic = 0; hardware != nullptr && nic < hardware->nics(); ++nic) {
    if (!strike.fault.nic || *strike.fault.nic == static_cast<int>(nic))
      sum += visit(*hardware, nic);
  }
  return sum;
}

/// Calls `set(Hardware&, nic, broken)` now, and again when the strike is undone.
template <typename Set>
void breakNics(Strike& strike, Set set) {
  const auto set_all = [&strike, set](bool broken) {
    std::size_t count = 0;
    for (const NodeIndex node : strike.nodes) {
      count += forEachNic(strike, node, [&](Hardware& hardware, std::size_t nic) {
        set(hardware, nic, broken);
        return 1;
      });
    }
    return count;
  };
  strike.countHits(set_all(true));
  strike.onUndo([set_all] { set_all(false); });
}

inline std::string checkHasNics(const Fault& fault, const Scenario& scenario) {
  for (const NodeIndex node : fault.nodes) {
    if (scenario.nodes[node].nics > 0) return "";
  }
  return "its nodes have no RDMA NIC, so this would touch nothing";
}

/// Work is lost, and new QPs can carry it once the fault is over.
inline Harm silencesRdma(const Fault& /*fault*/) { return {Harm::Kind::kSilence, true}; }

}  // namespace moonquake::harness
