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

/// For each NIC, how much farther from a buffer it is than the nearest. Empty if all are alike.
using Detours = std::vector<std::uint8_t>;

/// Where memory lies, and which NICs are near it. Thread-safe.
class Topology {
 public:
  /// `source` is the setting: "auto", "none", or the path of a description.
  Topology(std::string source, const Reporter& reporter)
      : source_(std::move(source)), reporter_(reporter) {}

  /// Reads a description. This machine is explored later, and only if there is a choice of NIC.
  Status open();

  /// The location of host memory, if it can be told.
  std::string locate(std::uint64_t base, std::uint64_t length) const;
  void prefer(int numa_node, void* pages, std::uint64_t length) const;

  /// `on_bus` says whether any of the NICs is hardware, which exploring could find.
  Detours fromNode(int numa_node, std::span<const std::string> nics, bool on_bus);
  Detours fromGpu(const std::string& bus_id, std::span<const std::string> nics, bool on_bus);
  /// Explores this machine whatever the NICs are, and fails if it cannot.
  Status describe(std::span<const std::string> nics, Cuda& cuda, TopologyReport& report);

 private:
  /// Null if nothing is known.
  const Machine* machine(bool explore);

  const std::string source_;
  const Reporter& reporter_;
  Mutex mutex_;
  bool explored_ GUARDED_BY(mutex_) = false;
  std::unique_ptr<Machine> machine_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
