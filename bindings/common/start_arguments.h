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

/// The arguments with which a C or Python caller starts an engine. A value that is empty or 0 is
/// taken from the settings.
struct StartArguments {
  std::string metadata{};  ///< "P2PHANDSHAKE", or a metadata store's address.
  std::string
      name{};  ///< "host" or "host:port". With a store it is any name, and the default host.
  std::string host{};  ///< `host` and `port` override those in `name`.
  std::uint64_t port = 0;
  std::string protocol{};
  std::string devices{};
};

/// Loads the settings from the environment, and then applies the arguments over them.
Status buildConfig(const StartArguments& arguments, Config& config);

/// Logs a warning if `protocol` is "rdma" but an engine with these settings and `verbs` would have
/// no RDMA device. A null `verbs` means the system's, as in EngineOptions.
void warnIfRdmaIsMissing(std::string_view protocol, const EngineSettings& settings,
                         const std::shared_ptr<Verbs>& verbs = nullptr);

/// Converts a caller's protocol name to a transport type.
Status parseProtocol(const std::string& protocol, TransportType& type);

}  // namespace moonquake::bindings
