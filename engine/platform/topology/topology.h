#pragma once

#include <moonquake/links.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/platform/topology/hwloc_machine.h"
#include "engine/util/event_reporter.h"
#include "engine/util/mutex.h"

namespace moonquake {

class Cuda;

/// For each NIC, how many NicDistance steps farther from a buffer it is than the nearest NIC. It is
/// empty if all are equally near.
using NicDetours = std::vector<std::uint8_t>;

/// Finds where memory lies, and which NICs are near it. Thread-safe.
class Topology {
 public:
  /// `source` is the setting `topology`: "auto", "none", or the path of an hwloc XML file.
  Topology(std::string source, const EventReporter& reporter)
      : source_(std::move(source)), reporter_(reporter) {}

  /// Loads the XML file, if `source` names one. With "auto", discovery happens later, and only if
  /// there is more than one NIC.
  Status open();

  /// Returns the location of host memory, or `kAnyLocation` if it is unknown.
  std::string locate(std::uint64_t base, std::uint64_t length) const;
  void preferNode(int numa_node, void* pages, std::uint64_t length) const;

  /// `any_hardware` says whether any of the NICs is a real device, which discovery could find.
  NicDetours detoursFromNode(int numa_node, std::span<const std::string> nics, bool any_hardware);
  NicDetours detoursFromGpu(const std::string& bus_id, std::span<const std::string> nics,
                            bool any_hardware);
  /// Runs discovery whatever the NICs are, and fails if discovery does.
  Status describe(std::span<const std::string> nics, Cuda& cuda, TopologyReport& report);

 private:
  /// Returns null if the topology is unknown.
  const HwlocMachine* machine(bool discover);

  const std::string source_;
  const EventReporter& reporter_;
  Mutex mutex_;
  bool discovered_ GUARDED_BY(mutex_) = false;
  std::unique_ptr<HwlocMachine> machine_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
