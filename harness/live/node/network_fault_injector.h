// One node's part in the scenario's network faults. Every node is given every rule. RDMA packets
// are judged where they arrive, and a stream's bytes, both ways, by the node that opened it.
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

namespace moonquake::live {

class Network {
 public:
  /// `fabric` is null without the software device.
  Network(const Boot& boot, std::shared_ptr<SiteEnv> site, std::shared_ptr<SoftFabric> fabric);

  const std::shared_ptr<FaultEnv>& env() const { return env_; }

  // As Cluster's. A rule's lists are sorted.
  void addRule(sim::RuleId id, const sim::Rule& rule);
  std::uint64_t removeRule(sim::RuleId id);
  /// The hits of a rule in force that no call has yet returned.
  std::uint64_t takeHits(sim::RuleId id);
  std::size_t resetStreams(const sim::Rule& where);
  std::size_t sendStrays(std::optional<sim::Traffic> only, const std::string& fragment);
  /// Where strays are to go, if the engine does not listen through the Env.
  void declareDoors(std::vector<SiteEnv::Door> doors) { declared_doors_ = std::move(doors); }

 private:
  struct InForce {
    std::vector<FaultEnv::FaultId> on_streams;
    std::optional<SoftFabric::FaultId> on_links;
    std::uint64_t hits_taken = 0;
  };

  /// Only `direction`, `purpose` and `remote` are set.
  std::vector<NetworkFault> streamsOf(const sim::Rule& rule) const;
  std::vector<SoftGid> gidsOf(const std::vector<sim::HostId>& hosts, std::optional<int> nic) const;

  const Boot& boot_;
  std::shared_ptr<SiteEnv> site_;
  std::shared_ptr<SoftFabric> fabric_;
  std::shared_ptr<FaultEnv> env_;
  std::map<sim::RuleId, InForce> rules_;
  std::optional<std::vector<SiteEnv::Door>> declared_doors_;
  std::optional<harness::Strays> strays_;
};

}  // namespace moonquake::live
