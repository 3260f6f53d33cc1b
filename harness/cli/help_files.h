// Help for outside the program, from the same declarations as `--help`.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "harness/cli/subcommand.h"

namespace moonquake::cli {

std::string manPage(std::span<const Command> commands, std::string_view version);
std::string bashCompletion(std::span<const Command> commands);

}  // namespace moonquake::cli
