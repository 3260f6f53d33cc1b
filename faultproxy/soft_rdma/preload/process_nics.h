// The NICs of a process under `moonquake exec`, before any fault in their verbs.
#pragma once

#include <moonquake/soft_fabric.h>

#include <memory>
#include <vector>

#include "faultproxy/soft_rdma/preload/supervisor_client.h"

namespace moonquake::preload {

struct Nics {
  /// Throws if the software device can have no address.
  explicit Nics(SupervisorLine& line);

  std::shared_ptr<Verbs> verbs;
  std::shared_ptr<SharedReceives> shared_receives;
  /// Null and empty with real devices.
  std::shared_ptr<SoftFabric> fabric;
  std::vector<SoftGid> gids;
};

}  // namespace moonquake::preload
