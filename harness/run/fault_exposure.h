// Determines whether the workload had traffic that a fault could affect. A fault that met none
// tested nothing.
#pragma once

#include "harness/checkers/path_availability.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {

/// Considers the flow pairs of `node`, which is the fault's node, from the start of the interval
/// until now.
bool isExposedToTraffic(const WorkloadNode& node, const FaultInterval& interval,
                        const PathAvailability& paths);

}  // namespace moonquake::harness
