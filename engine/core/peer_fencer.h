#pragma once

#include <moonquake/engine.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/peer_alias_resolver.h"
#include "engine/core/transport_barriers.h"
#include "engine/core/transport_set.h"
#include "engine/transports/common/control_service.h"

namespace moonquake {

/// Implements `fencePeer`. It finds the initiators that a name refers to, and fences them on the
/// control plane and on every transport. Use it only on the network executor.
class PeerFencer {
 public:
  PeerFencer(ControlService& control, const TransportSet& transports, TransportBarriers& barriers)
      : control_(control), transports_(transports), barriers_(barriers) {}

  /// `done` runs once, possibly under a lock, and possibly before this returns.
  void fence(const std::string& name, StatusCallback done);
  /// Fails the calls that are still resolving their peer's name, and all later calls.
  void close();

 private:
  /// A `fence` call that waits for the aliases of its name to be resolved.
  struct PendingAliasLookup {
    StatusCallback done;
    std::unique_ptr<PeerAliasResolver> search{};
  };

  bool isInitiator(const std::string& name) const;
  /// `found` lists the other initiator names that `name` refers to, and `search_status` says
  /// whether that list is complete.
  void fenceInitiators(const std::string& name, std::vector<std::string> found,
                       const Status& search_status, StatusCallback done);

  ControlService& control_;
  const TransportSet& transports_;
  TransportBarriers& barriers_;
  std::map<std::uint64_t, PendingAliasLookup> searches_;
  std::uint64_t last_search_id_ = 0;
  bool closed_ = false;
};

}  // namespace moonquake
