#include "harness/cli/run_options.h"
#include "harness/cli/subcommand.h"
#include "harness/exec/command_process.h"
#include "harness/exec/lockstep_supervisor.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

constexpr Duration kDefaultVirtualTimeLimit = std::chrono::minutes(10);

std::string execReplayCommand(const CommandArguments& arguments, std::uint64_t seed) {
  std::string line =
      reports::shellQuote(arguments.program) + " exec --lockstep --seed " + std::to_string(seed);
  for (const std::string option : {"--faults", "--node", "--nics", "--timeout"}) {
    if (const auto value = arguments.get(option))
      line += " " + option + " " + reports::shellQuote(*value);
  }
  line += " --";
  for (const std::string& word : arguments.operands) line += " " + reports::shellQuote(word);
  return line;
}

int executeInLockstep(const CommandArguments& arguments, const exec::FaultPlan& plan) {
  const exec::LockstepSettings settings{
      .time_limit = readTime(arguments, "--timeout").value_or(kDefaultVirtualTimeLimit),
      .stop = readStopPoint(arguments),
      .trace = arguments.get("--trace"),
      .replay = execReplayCommand(arguments, plan.scenario.seed)};
  if (const std::string why = lockstep::whyUnavailable(); !why.empty()) {
    exec::printLine("skipped: " + why);
    return kExitInconclusive;
  }
  const auto [status, outcome] =
      exec::superviseInLockstep(plan, exec::prepareCommand(arguments.operands), settings);
  if (outcome.deadlocked || outcome.timed_out) return kExitFailed;
  return status == 0 && !outcome.unsupported.empty() ? kExitInconclusive
                                                     : exec::propagateExit(status);
}

int execute(const CommandArguments& arguments) {
  const bool in_lockstep = arguments.has("--lockstep");
  if (arguments.has("--node") && !arguments.has("--faults"))
    throw UsageError("--node needs --faults");
  if (arguments.has("--seed") && !arguments.has("--faults") && !in_lockstep) {
    throw UsageError("--seed needs --faults or --lockstep");
  }
  for (const std::string option : {"--timeout", "--stop-at", "--trace"}) {
    if (arguments.has(option) && !in_lockstep) throw UsageError(option + " needs --lockstep");
  }
  if (in_lockstep && arguments.has("--device")) {
    throw UsageError("a real device cannot run in virtual time; leave --lockstep or --device out");
  }
  if (arguments.has("--nics") && arguments.has("--device")) {
    throw UsageError("--nics describes the software device; leave it or --device out");
  }
  const exec::FaultPlan plan = exec::makeFaultPlan({.file = arguments.get("--faults"),
                                                    .node = arguments.get("--node"),
                                                    .seed = readSeed(arguments),
                                                    .devices = readDevices(arguments),
                                                    .nics = arguments.get("--nics")});
  if (in_lockstep) return executeInLockstep(arguments, plan);
  return exec::propagateExit(exec::supervise(plan, exec::prepareCommand(arguments.operands)));
}

}  // namespace

Subcommand execCommand() {
  return {
      .name = "exec",
      .help = "Run a verbs program, unchanged, on the software device and under faults.",
      .operand = "COMMAND",
      .operand_help = "A dynamically linked program and its arguments, after --.",
      .options = {{"--faults", "FILE",
                   "The faults to inject: a scenario, or a file with only its faults."},
                  {"--node", "NAME",
                   "The scenario's node whose faults the program gets. Default: all."},
                  {"--seed", "N",
                   "The seed for the faults' random values, and for the schedule in lockstep. "
                   "Default: the file's own, or 1."},
                  {"--lockstep", "",
                   "Run the command and its children one thread at a time, in virtual time, so "
                   "that the seed repeats the run."},
                  {"--timeout", "TIME",
                   "Lockstep: print every stack and fail after this much virtual time. Default: 10 "
                   "minutes."},
                  {"--stop-at", "TIME|failure",
                   "Lockstep: wait for gdb at this virtual time, or at a crash or hang."},
                  {"--trace", "FILE",
                   "Lockstep: write a line for each call, with its time and thread."},
                  {"--nics", "N|NAME,...",
                   "How many software NICs the program has, or their names. Default: the node's."},
                  {"--device", "NAME,...",
                   "Use these real RDMA devices instead of the software device.", true}},
      .run = execute,
      .operands_are_a_command = true};
}

}  // namespace moonquake::cli
