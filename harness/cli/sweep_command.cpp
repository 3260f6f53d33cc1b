#include <algorithm>

#include "harness/campaign/replay_command.h"
#include "harness/cli/failure_search.h"
#include "harness/cli/load_scenarios.h"
#include "harness/cli/run_preparation.h"
#include "harness/explore/sweep.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

using explore::FaultSweep;
using harness::Scenario;

/// One run of a sweep, which injects the fault at its `nth` opportunity.
struct InjectionPoint {
  std::size_t sweep_index = 0;
  std::uint64_t nth = 0;
};

/// The length of a sweep is not known in advance, so each round goes half as far again along the
/// sweeps that have not ended. Returns whether all of them ended.
bool sweepScenario(const Scenario& scenario, const CommandArguments& arguments,
                   const RunSettings& settings, FailureSearch& search) {
  const std::uint64_t seed = settings.seeds ? settings.seeds->low : scenario.seed;
  const explore::TrialOptions trial_options = trialOptionsFor(scenario, arguments, settings);
  const std::string replay =
      campaign::replayCommand(arguments.program, "sweep", scenario.file, seed,
                              replayOptions(arguments, trial_options.mode));

  const std::vector<FaultSweep> sweeps = explore::sweepsOf(scenario);
  std::vector<bool> ended(sweeps.size());
  for (std::size_t i = 0; i < sweeps.size(); ++i) {
    ended[i] = i % settings.shard.count != settings.shard.index - 1;
  }
  for (std::uint64_t first = 1; std::ranges::count(ended, false) > 0; first += first / 2 + 1) {
    std::vector<InjectionPoint> points;
    for (std::size_t i = 0; i < sweeps.size(); ++i) {
      for (std::uint64_t n = 0; !ended[i] && n <= first / 2; ++n) points.push_back({i, first + n});
    }
    const auto scenario_at = [&](std::uint64_t index) {
      return sweeps[points[index].sweep_index].scenarioAt(scenario, seed, points[index].nth);
    };
    const auto trial = [&](std::uint64_t index, const harness::RunOptions& options) {
      reports::RunResult run = runOnce(
          trial_options, scenarioOf(explore::print(scenario_at(index)), trial_options), options);
      search.trim(run);
      return run;
    };
    std::vector<bool> any_hit(sweeps.size());
    runTrials(
        trial_options, points.size(), trial, [&](std::uint64_t index, reports::RunResult* run) {
          if (run == nullptr) return search.shouldContinue();
          // A run that crashed cannot say whether its fault hit, so it does not keep a sweep going.
          // A run whose fault hit but affected no traffic does, since the next one may.
          const bool hit = !run->faults.empty() && run->faults.back().hits > 0;
          if (hit) any_hit[points[index].sweep_index] = true;
          if (hit || run->verdict == reports::Verdict::kFail) {
            run->scenario = scenario.name + " swept";
            run->seed = seed;
            const Scenario swept = scenarioOf(explore::print(scenario_at(index)), trial_options);
            run->replay = replay + " # at " + reports::shellQuote(swept.faults.back().identity);
            search.add(std::move(*run), trial_options, [&] { return scenario_at(index); });
          }
          return search.shouldContinue();
        });
    search.shrinkNewFailures();
    if (!search.shouldContinue()) return false;
    ended = std::move(any_hit);
    ended.flip();
  }
  return true;
}

int sweep(const CommandArguments& arguments) {
  RunSettings settings = readRunSettings(arguments);
  const std::vector<Scenario> scenarios = loadScenarios(arguments);
  for (const Scenario& scenario : scenarios) {
    requireRunnable(scenario, settings);
    if (!scenario.violations.empty()) {
      throw UsageError(scenario.file + " cannot be swept: it must keep every promise");
    }
  }
  prepareRuns(scenarios, settings);
  FailureSearch search(arguments, settings, Duration::max(), 0, {});
  const bool completed = std::ranges::all_of(scenarios, [&](const Scenario& scenario) {
    return sweepScenario(scenario, arguments, settings, search);
  });
  return search.finish(completed ? "" : "The sweep was stopped before its end.\n", !completed);
}

}  // namespace

Subcommand sweepCommand() {
  std::vector<OptionSpec> options = runOptions({"--soft-gpu", "--seed", "--tag", "--set"});
  for (OptionSpec& option : searchOptions("none")) options.push_back(std::move(option));
  return {.name = "sweep",
          .help = "Fail each call of a scenario in turn, and kill each node at each event.",
          .operand = "PATH",
          .operand_help = kPathHelp,
          .options = std::move(options),
          .run = sweep};
}

}  // namespace moonquake::cli
