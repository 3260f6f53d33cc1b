#pragma once

#include <moonquake/links.h>

#include <span>

#include "engine/transports/rdma/nic.h"
#include "engine/transports/rdma/rail.h"

namespace moonquake::rdma {

/// Builds one NIC's entry for `getNicReports`, on the network executor. `rails` may include those
/// of other NICs.
NicReport makeNicReport(const Nic& nic, std::span<const Rail* const> rails);

}  // namespace moonquake::rdma
