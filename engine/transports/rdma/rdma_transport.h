#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

class Verbs;

/// One-sided reads and writes over reliable-connection QPs. A null `verbs` means rdma-core.
std::shared_ptr<Transport> makeRdmaTransport(std::shared_ptr<Verbs> verbs);

}  // namespace moonquake
