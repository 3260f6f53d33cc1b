#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/control/peer_probe.h"

namespace moonquake {

/// Finds which of some engine names a "host:port" is an alias of. It first compares the hosts' IP
/// addresses, which needs no cooperation from the engines. Only if none matches does it probe the
/// engine that listens at the alias, which works through a forwarded port too. Belongs to the
/// network executor.
class PeerAliasResolver {
 public:
  /// A status of kTimeout means that a DNS lookup did not finish, so `found` may be incomplete. The
  /// callback may destroy the resolver.
  using DoneCallback = std::function<void(Status, std::vector<std::string> found)>;

  /// `done` runs once, on a later turn, within twice `control_timeout`. If the alias is itself one
  /// of `names`, it is found without a probe.
  PeerAliasResolver(const EngineRuntime& runtime, Address alias,
                    const std::vector<std::string>& names, DoneCallback done);

 private:
  struct ResolvedHost {
    std::set<std::string> addresses;
    std::unique_ptr<Watch> lookup;
  };

  void lookUp(const std::string& name);
  void compareAddresses();
  void finish(const Status& status, std::vector<std::string> found);

  const EngineRuntime& runtime_;
  const Address alias_;
  DoneCallback done_;
  /// Maps each name that has the alias's port to its host.
  std::map<std::string, std::string> candidates_;
  std::map<std::string, ResolvedHost> hosts_;
  std::size_t lookups_pending_ = 0;
  const std::unique_ptr<Timer> timer_;
  std::unique_ptr<PeerProbe> probe_;
};

}  // namespace moonquake
