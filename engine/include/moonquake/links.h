// Plain values that describe an engine's RDMA devices, their load, and their memory affinity.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace moonquake {

struct NicReport {
  std::string name;
  int port = 0;
  /// Whether the device is open and its port can carry traffic. If not, the GID and the speed are
  /// unset.
  bool up = false;
  std::string gid{};
  int gid_index = -1;
  double speed_gbps = 0;  ///< The link's nominal rate, or 0 if the port reports no known rate.

  /// Bytes of this engine's own tasks that are posted to the NIC and have not completed.
  std::uint64_t inflight_bytes = 0;
  /// The moving average of throughput that rail selection uses: the sum over this NIC's busy rails,
  /// or the rate of its fastest rail if that is higher. It is 0 unless some rail is up and has
  /// carried data.
  double bytes_per_second = 0;
};

/// The NICs that the engine prefers for memory at each location.
struct TopologyReport {
  struct Nics {
    std::vector<std::string> nearest;
    std::vector<std::string> others;  ///< These are used while the nearest are down.
  };

  /// Has an entry for each "cpu:N" and "cuda:N", or only for "*" if the `topology` setting is
  /// `none`.
  std::map<std::string, Nics> locations;
  /// The NUMA node of each NIC that the machine's topology lists.
  std::map<std::string, int> numa_nodes;
};

}  // namespace moonquake
