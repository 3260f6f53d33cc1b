// What `getNicReports` says of one NIC. For the network executor.
#pragma once

#include <moonquake/links.h>

#include <span>

#include "engine/transports/rdma/nic.h"
#include "engine/transports/rdma/rail.h"

namespace moonquake::rdma {

/// `rails` may include those of other NICs.
NicReport reportOn(const Nic& nic, std::span<const Rail* const> rails);

}  // namespace moonquake::rdma
