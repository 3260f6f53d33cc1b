#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct hwloc_topology;

namespace moonquake {

/// What lies on the path between a NIC and some memory, from nearest to farthest.
enum class NicDistance : std::uint8_t {
  kOneSwitch,
  kSwitches,
  kSameNode,  ///< The path crosses the CPU, within one NUMA node.
  kSameSocket,
  kOtherSocket,
};

/// A machine's sockets, NUMA nodes and PCIe tree, as hwloc reports them. A device that hwloc does
/// not list is at the greatest distance from everything. Thread-safe.
class HwlocMachine {
 public:
  /// Loads the file that `lstopo FILE.xml` wrote, or discovers this machine if the path is empty.
  static Status load(const std::string& xml_path, std::unique_ptr<HwlocMachine>& machine);

  std::vector<int> numaNodes() const;
  NicDistance distanceFromNode(int numa_node, const std::string& nic) const;
  NicDistance distanceFromGpu(const std::string& bus_id, const std::string& nic) const;

 private:
  struct TopologyDeleter {
    void operator()(hwloc_topology* topology) const;
  };

  std::unique_ptr<hwloc_topology, TopologyDeleter> topology_;
};

}  // namespace moonquake
