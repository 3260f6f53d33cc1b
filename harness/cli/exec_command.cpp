#include "harness/cli/run_options.h"
#include "harness/cli/subcommand.h"
#include "harness/exec/supervisor.h"

namespace moonquake::cli {
namespace {

int execute(const CommandArguments& arguments) {
  for (const std::string option : {"--node", "--seed"}) {
    if (arguments.has(option) && !arguments.has("--faults")) {
      throw UsageError(option + " needs --faults");
    }
  }
  const exec::FaultPlan plan = exec::makeFaultPlan({.file = arguments.get("--faults"),
                                                    .node = arguments.get("--node"),
                                                    .seed = readSeed(arguments),
                                                    .devices = readDevices(arguments)});
  return exec::supervise(plan, arguments.operands);
}

}  // namespace

Subcommand execCommand() {
  return {
      .name = "exec",
      .help = "Run a verbs program, unchanged, on the software device and under faults.",
      .operand = "COMMAND",
      .operand_help = "A dynamically linked program and its arguments, after --.",
      .options = {{"--faults", "FILE", "A scenario, or only its faults, to put on the program."},
                  {"--node", "NAME", "The scenario's node that the program is. Default: all."},
                  {"--seed", "N", "For the faults' draws. Default: the file's own."},
                  {"--device", "NAME,...", "Real RDMA devices, in place of the software one.",
                   true}},
      .run = execute,
      .operands_are_a_command = true};
}

}  // namespace moonquake::cli
