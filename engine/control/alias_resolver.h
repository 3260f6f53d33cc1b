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

/// Finds which of some engines a "host:port" is another name for. It compares the addresses of the
/// hosts, which needs nothing from the engines. Only if none matches does it ask whoever listens
/// there, which sees through a forwarded port. Belongs to the network executor.
class AliasSearch {
 public:
  /// With kTimeout, a look-up has not ended, and `found` may lack a name. May destroy the search.
  using Done = std::function<void(Status, std::vector<std::string> found)>;

  /// `done` runs once, later: within twice `control_timeout`. If the alias is itself among the
  /// names, it is found, and nobody is asked.
  AliasSearch(const Runtime& runtime, Address alias, const std::vector<std::string>& names,
              Done done);

 private:
  struct Host {
    std::set<std::string> addresses;
    std::unique_ptr<Watch> lookup;
  };

  void lookUp(const std::string& name);
  void compare();
  void finish(const Status& status, std::vector<std::string> found);

  const Runtime& runtime_;
  const Address alias_;
  Done done_;
  std::map<std::string, std::string> candidates_;  ///< The host of each name with that port.
  std::map<std::string, Host> hosts_;
  std::size_t lookups_pending_ = 0;
  const std::unique_ptr<Timer> timer_;
  std::unique_ptr<Probe> probe_;
};

}  // namespace moonquake
