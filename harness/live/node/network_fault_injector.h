// Applies a scenario's network faults within one node. Every node is given every rule. A rule is
// applied to RDMA packets by the node that receives them, and to both directions of a TCP stream by
// the node that opened it.
#pragma once

#include <moonquake/fault_env.h>
#include <moonquake/soft_fabric.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/actions/stray_client_pool.h"
#include "harness/live/node/host_table_env.h"
#include "harness/live/protocol/node_config.h"
#include "harness/sim/fault_rules.h"

namespace moonquake::sim {

inline auto fieldsOf(FaultRule& r) {
  return std::tie(r.effect, r.nodes, r.peers, r.nic, r.one_way, r.only, r.delay, r.jitter, r.chance,
                  r.max_lost, r.bits_per_second, r.random);
}

}  // namespace moonquake::sim

namespace moonquake::live {

class NetworkFaultInjector {
 public:
  /// `fabric` is null if the node does not use the software device.
  NetworkFaultInjector(const LiveNodeConfig& node_config, std::shared_ptr<HostTableEnv> base_env,
                       std::shared_ptr<SoftFabric> fabric);

  const std::shared_ptr<FaultEnv>& env() const { return env_; }

  // These implement Cluster's methods of the same names. A rule's lists of nodes must be sorted.
  void addRule(sim::RuleId id, const sim::FaultRule& rule);
  std::uint64_t removeRule(sim::RuleId id);
  /// Returns the hits on an active rule that no earlier call has returned.
  std::uint64_t takeHits(sim::RuleId id);
  std::size_t resetStreams(const sim::FaultRule& where);
  std::size_t sendStrayClients(std::optional<sim::TrafficKind> only, const std::string& fragment);
  /// Sets where stray clients are to connect, for an engine that does not listen through the Env.
  void setListenAddresses(std::vector<HostTableEnv::ListenAddress> addresses) {
    listen_addresses_ = std::move(addresses);
  }

 private:
  struct InstalledRule {
    std::vector<FaultEnv::FaultId> stream_faults;
    std::optional<SoftFabric::FaultId> link_fault;
    std::uint64_t hits_taken = 0;
  };

  /// Only `direction`, `purpose` and `remote` are set in the results.
  std::vector<NetworkFault> streamFaultsFor(const sim::FaultRule& rule) const;
  std::vector<SoftGid> gidsOf(const std::vector<sim::HostId>& hosts, std::optional<int> nic) const;

  const LiveNodeConfig& node_config_;
  std::shared_ptr<HostTableEnv> base_env_;
  std::shared_ptr<SoftFabric> fabric_;
  std::shared_ptr<FaultEnv> env_;
  std::map<sim::RuleId, InstalledRule> rules_;
  std::optional<std::vector<HostTableEnv::ListenAddress>> listen_addresses_;
  std::optional<harness::StrayClientPool> stray_clients_;
};

}  // namespace moonquake::live
