// The streams of a live node, as faults see them. A rule is applied to both directions of a stream
// by the node that opened it.
#pragma once

#include <moonquake/fault_env.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "faultproxy/decorators/env/stream_fault_table.h"
#include "faultproxy/network_faults/fault_rule.h"
#include "harness/actions/stray_client_pool.h"
#include "harness/live/node/host_table_env.h"
#include "harness/live/protocol/node_config.h"

namespace moonquake::live {

class NodeStreams {
 public:
  NodeStreams(const LiveNodeConfig& node_config, std::shared_ptr<HostTableEnv> base_env);

  const std::shared_ptr<StreamFaultTable>& table() const { return table_; }
  /// The table's rules apply to the streams of this Env.
  const std::shared_ptr<FaultEnv>& env() const { return env_; }

  // These implement Cluster's methods of the same names.
  std::size_t resetStreams(const FaultRule& where) { return table_->resetStreams(where); }
  std::size_t sendStrayClients(TrafficKinds only, const std::string& fragment);
  /// Sets where stray clients are to connect, for an engine that does not listen through the Env.
  void setListenAddresses(std::vector<HostTableEnv::ListenAddress> addresses) {
    listen_addresses_ = std::move(addresses);
  }

 private:
  std::shared_ptr<HostTableEnv> base_env_;
  std::shared_ptr<StreamFaultTable> table_;
  std::shared_ptr<FaultEnv> env_;
  std::optional<std::vector<HostTableEnv::ListenAddress>> listen_addresses_;
  std::optional<harness::StrayClientPool> stray_clients_;
};

}  // namespace moonquake::live
