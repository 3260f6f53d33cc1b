#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct hwloc_topology;

namespace moonquake {

/// What lies between a NIC and some memory, nearest first.
enum class Distance : std::uint8_t {
  kOneSwitch,
  kSwitches,
  kSameNode,  ///< The processor, within one NUMA node.
  kSameSocket,
  kOtherSocket,
};

/// A machine's sockets, NUMA nodes and PCIe tree, as hwloc has them. What it does not list is at
/// the greatest distance from everything. Thread-safe.
class Machine {
 public:
  /// This one, without a path. Otherwise the one that `lstopo FILE.xml` has described.
  static Status load(const std::string& xml_path, std::unique_ptr<Machine>& machine);

  std::vector<int> numaNodes() const;
  Distance fromNode(int numa_node, const std::string& nic) const;
  Distance fromGpu(const std::string& bus_id, const std::string& nic) const;

 private:
  struct Destroy {
    void operator()(hwloc_topology* topology) const;
  };

  std::unique_ptr<hwloc_topology, Destroy> topology_;
};

}  // namespace moonquake
