#include "harness/live/node/node_streams.h"

#include <algorithm>
#include <utility>
namespace moonquake::live {
namespace {

// An accepted stream appears to stay within this host, so that no rule matches it a second time.
StreamFaultTable::Network networkOf(const LiveNodeConfig& node_config) {
  const auto remote_host = [&node_config](const std::optional<Address>& remote) -> HostId {
    if (!remote) return node_config.node;
    const std::vector<HostEntry>& hosts = node_config.hosts;
    const auto host = std::ranges::find(hosts, withoutTrailingDot(remote->host), &HostEntry::name);
    return host == hosts.end() ? node_config.node : host - hosts.begin();
  };
  return {node_config.node, remote_host};
}

}  // namespace

NodeStreams::NodeStreams(const LiveNodeConfig& node_config, std::shared_ptr<HostTableEnv> base_env)
    : base_env_(std::move(base_env)),
      table_(std::make_shared<StreamFaultTable>(networkOf(node_config))),
      env_(std::make_shared<FaultEnv>(base_env_, table_)) {}

std::size_t NodeStreams::sendStrayClients(TrafficKinds only, const std::string& fragment) {
  if (!stray_clients_) stray_clients_.emplace(*base_env_);
  // Otherwise stray clients would pile up on a busy machine into a flood, which is a different
  // fault.
  if (stray_clients_->pending() > 0) return 0;
  std::size_t count = 0;
  for (const auto& [address, purpose] : listen_addresses_.value_or(base_env_->listenAddresses())) {
    if (!only.contains(trafficOf(purpose))) continue;
    stray_clients_->send(address, purpose, fragment);
    ++count;
  }
  return count;
}

}  // namespace moonquake::live
