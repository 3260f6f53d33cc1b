// A node's engine settings, and those of them that the workload and the checkers must know.
#pragma once

#include "harness/scenario/scenario.h"

#include <moonquake/config.h>

#include <cstdint>
#include <string>

namespace moonquake::harness {

/// The scenario's `transports`, with the node's `engine` laid over them. It has no address.
Config configOf(const Scenario& scenario, NodeIndex node);

/// Whether the slots that others reach in that node lie in a file.
bool servesFile(const Scenario& scenario, NodeIndex node);
/// What needs the nodes to be real processes side by side, such as "it uses shared memory"; or "".
std::string whyOnlyOnOneHost(const Scenario& scenario);

struct Tuning {
  Tuning(const Scenario& scenario, NodeIndex node);

  Duration transfer_timeout{};
  std::string transport_order;
  std::uint64_t max_failovers = 0;
  std::uint64_t tcp_connections = 0;
  /// Only `progressBatch` and the waiting calls fail a task over.
  bool manual_failover = false;
  int rdma_nics = 0;  ///< 0 if RDMA is disabled.
  bool tcp = false;
  bool shm = false;
  bool nvlink = false;  ///< Only if its slots are on a GPU.
  bool files = false;
  bool checksums = false;
  /// Its engine is a library behind the classic C interface. That shows no peer's buffers and gives
  /// no reason for a failure, and its handles stand for a peer and not for one of its
  /// registrations.
  bool library = false;
};

}  // namespace moonquake::harness
