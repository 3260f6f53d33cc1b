// The faults from a scenario file that `moonquake exec` injects into another program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/scenario/scenario.h"

namespace moonquake::exec {

struct FaultPlan {
  /// It has one node, which is the program, and those faults that can be injected into it.
  harness::Scenario scenario{.nodes = {{.name = "program"}}};
  /// One line for each fault of the file that is left out, or whose meaning changes.
  std::vector<std::string> warnings;
  /// Real RDMA devices, which replace the software device.
  std::vector<std::string> devices;
};

struct FaultPlanOptions {
  std::optional<std::string> file;
  std::optional<std::string> node;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> devices;
  /// A count of software NICs, or their names with commas between them. It overrides the file.
  std::optional<std::string> nics{};
};

/// Throws std::runtime_error with every error that it finds.
FaultPlan makeFaultPlan(const FaultPlanOptions& options);

}  // namespace moonquake::exec
