#include "bindings/common/start_arguments.h"

#include <moonquake/env.h>

#include <algorithm>
#include <array>

#include "engine/api/config/environment.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/transport_types.h"

namespace moonquake::bindings {
namespace {

constexpr std::string_view kPeerToPeer = "P2PHANDSHAKE";

Status setStore(const std::string& metadata, Config& config) {
  const std::size_t end_of_scheme = metadata.find("://");
  // A bare host:port means etcd, as it does in Mooncake.
  std::string type = end_of_scheme != std::string::npos
                         ? text::lowerCase(metadata.substr(0, end_of_scheme))
                     : metadata.find(':') != std::string::npos ? "etcd"
                                                               : "";
  if (type == "https") type = "http";
  if (type != "etcd" && type != "redis" && type != "http") {
    // The message does not quote the string, since it may hold a password.
    return Status::InvalidArgument(
        "the metadata string is not \"P2PHANDSHAKE\", and does not start with etcd://, redis://, "
        "http:// or https://");
  }
  config.set("metadata_type", type);
  config.set("metadata_servers", metadata);
  return {};
}

struct HostAndPort {
  std::string_view host;
  std::string_view port{};
};

/// An IPv6 address has a port only if it is in brackets.
HostAndPort splitHostAndPort(std::string_view name) {
  const std::size_t bracket = name.find(']');
  if (name.starts_with('[') && bracket != std::string_view::npos) {
    const std::string_view rest = name.substr(bracket + 1);
    return {name.substr(1, bracket - 1), rest.starts_with(':') ? rest.substr(1) : rest};
  }
  if (std::ranges::count(name, ':') != 1) return {name};
  return {name.substr(0, name.find(':')), name.substr(name.find(':') + 1)};
}

void setName(const std::string& name, Config& config) {
  const auto type = config.values().find("metadata_type");
  const auto [host, port] = splitHostAndPort(name);
  if (type == config.values().end() || type->second == "p2p") {
    config.set("rpc_server_hostname", host);
    if (!port.empty() && port != "0") config.set("rpc_server_port", port);
    return;
  }
  // With a metadata store, the name need not be an address at all.
  config.set("local_segment_name", name);
  if (!config.values().contains("rpc_server_hostname")) config.set("rpc_server_hostname", host);
}

}  // namespace

Status parseProtocol(const std::string& protocol, TransportType& type) {
  const auto parsed = parseTransportType(protocol);
  if (!parsed) {
    return Status::InvalidArgument(text::unknownWord("protocol", protocol, kTransportNames));
  }
  type = *parsed;
  return {};
}

Status buildConfig(const StartArguments& arguments, Config& config) {
  if (Status status = loadMoonquakeVariables(config); !status.ok()) return status;

  if (arguments.metadata == kPeerToPeer) {
    config.set("metadata_type", "p2p");
  } else if (!arguments.metadata.empty()) {
    if (Status status = setStore(arguments.metadata, config); !status.ok()) return status;
  }
  // Mooncake's variables are loaded here because some depend on the store, and one overrides the
  // host that a name in a store implies.
  loadMooncakeVariables(config);
  if (!arguments.name.empty()) setName(arguments.name, config);
  if (!arguments.host.empty()) config.set("rpc_server_hostname", arguments.host);
  if (arguments.port != 0) config.set("rpc_server_port", arguments.port);
  if (!arguments.devices.empty()) config.set("transports/rdma/devices", arguments.devices);

  TransportType protocol = RDMA;
  if (!arguments.protocol.empty()) {
    if (Status status = parseProtocol(arguments.protocol, protocol); !status.ok()) return status;
  }
  if (protocol == TCP) config.set("transports/rdma/enable", false);
  return {};
}

void warnIfRdmaIsMissing(std::string_view protocol, const EngineSettings& settings,
                         const std::shared_ptr<Verbs>& verbs) {
  if (parseTransportType(protocol) != RDMA) return;
  if (!settings.log_level || *settings.log_level > LogLevel::kWarning) return;
  // The engine itself warns about a device that exists but cannot be opened.
  if (settings.enabled[RDMA] && !(verbs ? verbs : Verbs::system())->deviceNames().empty()) return;
  Env::system()->log(
      LogLevel::kWarning,
      std::string("RDMA was asked for, but ") +
          (settings.enabled[RDMA] ? "this machine has no RDMA device"
                                  : "transports/rdma/enable or MC_FORCE_TCP turns it off") +
          (settings.enabled[TCP] ? "; other machines are reached over TCP"
                                 : "; TCP is off too, so no other machine can be reached"));
}

}  // namespace moonquake::bindings
