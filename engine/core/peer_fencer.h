#pragma once

#include <moonquake/engine.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/alias_resolver.h"
#include "engine/core/transport_barriers.h"
#include "engine/core/transport_set.h"
#include "engine/transports/common/control_service.h"

namespace moonquake {

/// `fencePeer`: it finds the initiators that a name stands for, and fences them on the control
/// plane and on every transport. Belongs to the network executor.
class Fencer {
 public:
  Fencer(ControlService& control, const TransportSet& transports, Waits& waits)
      : control_(control), transports_(transports), waits_(waits) {}

  /// `done` runs once, perhaps under a lock, and perhaps before this returns.
  void fence(const std::string& name, StatusCallback done);
  /// Fails the calls that are still looking for their peer, and all later ones.
  void close();

 private:
  struct Search {
    StatusCallback done;
    std::unique_ptr<AliasSearch> search{};
  };

  bool isInitiator(const std::string& name) const;
  /// `found` is what else the name stands for, and `search_status` says whether that is all.
  void fenceFound(const std::string& name, std::vector<std::string> found,
                  const Status& search_status, StatusCallback done);

  ControlService& control_;
  const TransportSet& transports_;
  Waits& waits_;
  std::map<std::uint64_t, Search> searches_;
  std::uint64_t searches_begun_ = 0;
  bool closed_ = false;
};

}  // namespace moonquake
