// Parses the setting `metadata_servers`.
#pragma once

#include <moonquake/env.h>

#include <string>
#include <vector>

#include "engine/api/config/settings.h"

namespace moonquake::store {

struct ServerUrl {
  Address address;
  std::string authority;  ///< "host:port", which is safe to show in a message.
  bool tls = false;
  std::string user;
  std::string password;
  std::string path;  ///< The path as it was written, with its leading "/".
  std::string query;

  /// The scheme and authority of an HTTP server's URL.
  std::string origin() const { return (tls ? "https://" : "http://") + authority; }
};

/// On success there is at least one server. An error never quotes the setting, which may hold a
/// password.
Status parseServers(const StoreSettings& settings, std::vector<ServerUrl>& servers);

}  // namespace moonquake::store
