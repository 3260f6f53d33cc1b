// The NICs of a process under `moonquake exec`, real or software, before the fault decorator wraps
// them.
#pragma once

#include <moonquake/soft_fabric.h>

#include <memory>
#include <vector>

#include "faultproxy/soft_rdma/preload/supervisor_client.h"

namespace moonquake::preload {

struct ProcessNics {
  /// Throws if the software device cannot get an address on the fabric.
  explicit ProcessNics(SupervisorClient& supervisor);

  std::shared_ptr<Verbs> verbs;
  std::shared_ptr<SrqVerbs> srq_verbs;
  /// With real devices, `fabric` is null and `gids` is empty.
  std::shared_ptr<SoftFabric> fabric;
  std::vector<SoftGid> gids;
};

}  // namespace moonquake::preload
