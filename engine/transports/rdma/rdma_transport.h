#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

class Verbs;

/// Creates the RDMA transport, which does one-sided reads and writes over RC QPs. A null `verbs`
/// means rdma-core.
std::shared_ptr<Transport> makeRdmaTransport(std::shared_ptr<Verbs> verbs);

}  // namespace moonquake
