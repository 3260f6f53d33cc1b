#include <fmt/core.h>

#include "harness/campaign/console.h"
#include "harness/campaign/failure_text.h"
#include "harness/campaign/interruption.h"
#include "harness/cli/failure_search.h"
#include "harness/cli/load_scenarios.h"
#include "harness/cli/run_options.h"
#include "harness/cli/run_preparation.h"
#include "harness/explore/shrink.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

int shrinkFile(const CommandArguments& arguments) {
  RunSettings settings = readRunSettings(arguments);
  const Duration time_limit = readTime(arguments, "--time").value_or(std::chrono::minutes(5));
  const std::vector<harness::Scenario> scenarios = loadScenarios(arguments);
  if (scenarios.size() != 1) throw UsageError("shrink takes one scenario file");
  const harness::Scenario& scenario = scenarios.front();
  requireRunnable(scenario, settings);
  prepareRuns(scenarios, settings);
  const std::uint64_t seed = settings.seeds ? settings.seeds->low : scenario.seed;

  explore::YamlTree tree = explore::withoutTokens(*scenario.document);
  explore::put(tree, "seed", std::to_string(seed));
  const explore::TrialOptions trial_options = trialOptionsFor(scenario, arguments, settings);
  const harness::Scenario original = scenarioOf(explore::print(tree), trial_options);
  reports::RunResult failure = runTrial(trial_options, [&](std::uint64_t, const auto& options) {
    return runTwice(trial_options, original, options);
  });
  if (failure.verdict != reports::Verdict::kFail) {
    throw UsageError(
        fmt::format("{} does not fail in {} with seed {}; give the --seed of a run "
                    "that does",
                    scenario.file, toString(trial_options.mode), seed));
  }
  failure.scenario = scenario.name;

  campaign::catchInterruptions();
  campaign::print(stderr,
                  fmt::format("Seed {} breaks {}. Shrinking; Ctrl-C gives the best so far.\n", seed,
                              campaign::violatedPromises(failure)));
  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  const explore::ShrinkResult shrunk =
      shrink(trial_options, std::move(tree), std::move(failure),
             [deadline] { return std::chrono::steady_clock::now() < deadline; });
  printScenario(shrunk.scenario);
  const reports::Violation& violation = shrunk.run.violations.at(0);
  campaign::print(stderr, fmt::format("After {}{}, it breaks {}: {}\n",
                                      reports::pluralize(shrunk.trials, "run"),
                                      shrunk.finished ? "" : ", with reductions still untried",
                                      violation.promise, violation.message));
  if (!shrunk.repeats) campaign::print(stderr, kDoesNotRepeat);
  campaign::reraiseInterruption();
  return kExitPassed;
}

}  // namespace

Subcommand shrinkCommand() {
  std::vector<OptionSpec> options = runOptions({"--soft-gpu", "--seed", "--set"});
  for (OptionSpec& option : trialOptionSpecs()) options.push_back(std::move(option));
  options.push_back({"--time", "TIME", "Stop after this wall time. Default: 5m."});
  return {.name = "shrink",
          .help = "Print the smallest scenario that fails in the same way.",
          .operand = "FILE",
          .operand_help = "A scenario that fails in sim or in lockstep.",
          .options = std::move(options),
          .run = shrinkFile};
}

}  // namespace moonquake::cli
