// The scenarios that a command line names, for every subcommand that takes some.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "harness/cli/subcommand.h"
#include "harness/scenario/scenario.h"

namespace moonquake::cli {

inline constexpr const char* kPathHelp = "A scenario file, or a folder of them.";

/// `--set` and `--tag`, which `loadScenarios` reads.
Option setOption();
Option tagOption();

/// Loads every file and keeps those with a wanted tag. If any is wrong, prints all that is wrong
/// with all of them, and throws.
std::vector<harness::Scenario> loadScenarios(const Arguments& arguments);

}  // namespace moonquake::cli
