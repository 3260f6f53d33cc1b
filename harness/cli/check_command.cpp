#include <fmt/core.h>

#include "harness/cli/campaign/console.h"
#include "harness/cli/command.h"
#include "harness/cli/inputs.h"

namespace moonquake::cli {
namespace {

int check(const Arguments& arguments) {
  for (const harness::Scenario& scenario : loadScenarios(arguments)) {
    print(stdout,
          fmt::format("ok  {}: {}, {}, {}\n", scenario.file, countOf(scenario.nodes.size(), "node"),
                      countOf(scenario.flows.size(), "flow"),
                      countOf(scenario.faults.size(), "fault")));
  }
  return kExitPassed;
}

}  // namespace

Command checkCommand() {
  return {.name = "check",
          .help = "Validate scenarios without running them.",
          .operand = "PATH",
          .operand_help = kPathHelp,
          .options = {tagOption(), setOption()},
          .run = check};
}

}  // namespace moonquake::cli
