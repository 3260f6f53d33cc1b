// Lets the harness give a fabric a scenario's rule, which can say more than a LinkFault.
#pragma once

#include <moonquake/soft_fabric.h>

#include "faultproxy/network_faults/fault_rule.h"

namespace moonquake::soft {

/// Acts as `SoftFabric::add`, on a fabric that `SoftFabric::join` returned.
SoftFabric::FaultId addRule(SoftFabric& fabric, FaultRule rule, bool also_sent);

}  // namespace moonquake::soft
