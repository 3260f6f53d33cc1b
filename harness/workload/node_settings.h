// Builds a node's engine configuration, and extracts the settings that the workload and the
// checkers need.
#pragma once

#include "harness/scenario/scenario.h"

#include <moonquake/config.h>

#include <cstdint>
#include <string>
#include <vector>

namespace moonquake::harness {

/// Returns the scenario's `transports`, overridden by the node's `engine` settings. No address is
/// set.
Config configOf(const Scenario& scenario, NodeIndex node);

/// Whether the slots that peers access on that node are in a file.
bool servesFile(const Scenario& scenario, NodeIndex node);
/// Returns why the nodes must be real processes on one host, such as "it uses shared memory", or ""
/// if they need not be.
std::string whyOnlyOnOneHost(const Scenario& scenario);

struct NodeSettings {
  NodeSettings(const Scenario& scenario, NodeIndex node);

  Duration transfer_timeout{};
  std::string transport_order;
  std::uint64_t max_failovers = 0;
  std::uint64_t tcp_connections = 0;
  std::uint64_t smallest_slice = 0;  ///< The lesser of RDMA's and TCP's `slice_size`.
  std::uint64_t max_endpoints = 0;
  std::uint64_t qps_per_rail = 0;
  std::uint64_t cq_size = 0;  ///< The setting, or the device's limit if that is lower.
  /// Only `progressBatch` and the waiting calls fail a task over.
  bool manual_failover = false;
  int rdma_nics = 0;  ///< It is 0 if RDMA is disabled.
  /// The rail of each of those NICs. Where every NIC reaches every other, all are on rail 0.
  std::vector<int> rails;
  bool tcp = false;
  bool shm = false;
  /// Whether its slots are in host memory that its engine allocates, and its peers can map.
  bool exports_slots = false;
  bool shm_ring = false;
  bool nvlink = false;  ///< It is true only if the node's slots are on a GPU.
  bool files = false;
  bool checksums = false;
  bool on_gpu = false;
  bool serves_file = false;
};

/// Whether the hardware joins those two NICs.
inline bool canReach(const NodeSettings& from, int from_nic, const NodeSettings& to, int to_nic) {
  return from.rails[from_nic] == to.rails[to_nic];
}

/// Returns the transports that can carry a task from the one node to the other.
std::vector<TransportType> usableTransports(const NodeSettings& from, const NodeSettings& to);

}  // namespace moonquake::harness
