// The setting `metadata_servers`, taken apart.
#pragma once

#include <moonquake/env.h>

#include <string>
#include <vector>

#include "engine/api/config/settings.h"

namespace moonquake::store {

struct Server {
  Address address;
  std::string authority;  ///< "host:port", fit for a message.
  bool tls = false;
  std::string user;
  std::string password;
  std::string path;  ///< As it was written, from its "/".
  std::string query;

  /// Of an HTTP server, with no path.
  std::string origin() const { return (tls ? "https://" : "http://") + authority; }
};

/// Gives at least one. An error quotes nothing of the text, which may hold a password.
Status parseServers(const StoreSettings& settings, std::vector<Server>& servers);

}  // namespace moonquake::store
