// An engine's RDMA devices, their load, and the memory that they lie near, as plain values.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace moonquake {

struct NicReport {
  std::string name;
  int port = 0;
  /// Whether the device is open and its port can carry traffic. If not, the next three are unset.
  bool up = false;
  std::string gid{};
  int gid_index = -1;
  double speed_gbps = 0;  ///< The link's nominal rate, or 0 if the port gives none that is known.

  /// Of the tasks that this engine started: posted to the NIC, and not yet completed.
  std::uint64_t inflight_bytes = 0;
  /// The moving average by which rails are chosen: the sum over this NIC's busy rails, or its
  /// fastest rail's if that is more. It is 0 while no rail is up that has carried anything.
  double bytes_per_second = 0;
};

struct TopologyReport {
  struct Nics {
    std::vector<std::string> nearest;
    std::vector<std::string> others;  ///< They serve while the nearest are down.
  };

  /// For each "cpu:N" and "cuda:N". With the `topology` setting `none`, only for "*".
  std::map<std::string, Nics> locations;
  std::map<std::string, int> numa_nodes;  ///< By NIC, for those that the machine lists.
};

}  // namespace moonquake
