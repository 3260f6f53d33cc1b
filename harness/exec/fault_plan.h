// What a scenario's file asks of one program that is not ours.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/scenario/scenario.h"

namespace moonquake::exec {

struct Plan {
  /// One node, which is the program, and the faults that can be put on it.
  harness::Scenario scenario{.nodes = {{.name = "program"}}};
  /// What the user should know of the file's other faults: one line each.
  std::vector<std::string> remarks;
  /// Real ones, in place of the software device.
  std::vector<std::string> devices;
};

struct PlanOptions {
  std::optional<std::string> file;
  std::optional<std::string> node;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> devices;
};

/// Throws std::runtime_error with all that is wrong.
Plan makePlan(const PlanOptions& options);

/// The `preload::Question`s that a fault answers, as their bits.
std::uint32_t questionsOf(const harness::Fault& fault);

}  // namespace moonquake::exec
