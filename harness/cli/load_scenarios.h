// Loads the scenarios that a command line names, for every subcommand that takes some.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cli/subcommand.h"
#include "harness/scenario/scenario.h"

namespace moonquake::cli {

inline constexpr const char* kPathHelp = "A scenario file, or a folder of them.";

/// These declare the options that `loadScenarios` reads.
OptionSpec libraryOption();
OptionSpec profileOption();
OptionSpec setOption();
OptionSpec tagOption();

/// Loads every file, and keeps the scenarios that have a requested tag. If any file is invalid, it
/// prints the errors of all files and throws.
std::vector<harness::Scenario> loadScenarios(const CommandArguments& arguments);
/// Applies the same options to a scenario that is in no file. Messages call it `name`.
harness::Scenario parseScenario(std::string_view text, const std::string& name,
                                const CommandArguments& arguments);

}  // namespace moonquake::cli
