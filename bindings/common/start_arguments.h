#pragma once

#include <moonquake/config.h>
#include <moonquake/types.h>
#include <moonquake/verbs.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/api/config/settings.h"

namespace moonquake::bindings {

/// What a C or Python caller says when it starts an engine. Empty or 0 leaves it to the settings.
struct Arguments {
  std::string metadata{};  ///< "P2PHANDSHAKE", or a store's address.
  std::string
      name{};  ///< "host" or "host:port"; with a store, any name, which is also the default host.
  std::string host{};  ///< These two win over the name's.
  std::uint64_t port = 0;
  std::string protocol{};
  std::string devices{};
};

/// The environment's settings, with the arguments over them.
Status configure(const Arguments& arguments, Config& config);

/// Logs a warning if `protocol` is "rdma" and an engine with these settings and `verbs` has none.
/// Null stands for the system's, as in EngineOptions.
void warnIfRdmaIsMissing(std::string_view protocol, const Settings& settings,
                         const std::shared_ptr<Verbs>& verbs = nullptr);

/// The transport that a caller means by a protocol.
Status parseProtocol(const std::string& protocol, TransportType& type);

}  // namespace moonquake::bindings
