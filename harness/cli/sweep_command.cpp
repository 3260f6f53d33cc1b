#include <fmt/core.h>

#include <algorithm>

#include "harness/campaign/replay_command.h"
#include "harness/cli/failure_search.h"
#include "harness/cli/load_scenarios.h"
#include "harness/explore/sweep.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

using explore::Series;
using harness::Scenario;

struct Strike {
  std::size_t series = 0;
  std::uint64_t nth = 0;
};

/// Nobody knows how long a series is, so each round goes half as far again along those that have
/// not ended. Returns whether all did.
bool sweepScenario(const Scenario& scenario, const Arguments& arguments,
                   const RunSettings& settings, Hunt& hunt) {
  const std::uint64_t seed = settings.seeds ? settings.seeds->low : scenario.seed;
  const explore::Bench bench{.isolation = settings.isolation, .file = scenario.file};
  std::string replay = fmt::format("{} sweep {} --seed {}", reports::shellWord(arguments.program),
                                   reports::shellWord(scenario.file), seed);
  std::vector<std::string> overrides = arguments.all("--set");
  hideTokens(overrides);
  for (const std::string& value : overrides) replay += " --set " + reports::shellWord(value);

  const std::vector<Series> series = explore::seriesOf(scenario);
  std::vector<bool> ended(series.size());
  for (std::size_t i = 0; i < series.size(); ++i) {
    ended[i] = i % settings.shard.count != settings.shard.index - 1;
  }
  for (std::uint64_t first = 1; std::ranges::count(ended, false) > 0; first += first / 2 + 1) {
    std::vector<Strike> strikes;
    for (std::size_t i = 0; i < series.size(); ++i) {
      for (std::uint64_t n = 0; !ended[i] && n <= first / 2; ++n) strikes.push_back({i, first + n});
    }
    const auto draft = [&](std::uint64_t index) {
      return series[strikes[index].series].at(scenario, seed, strikes[index].nth);
    };
    const auto trial = [&](std::uint64_t index, const harness::RunOptions& options) {
      reports::Run run = runSim(scenarioOf(explore::print(draft(index)), bench), seed, options);
      hunt.trim(run);
      return run;
    };
    std::vector<bool> struck(series.size());
    runTrials(bench, strikes.size(), trial, [&](std::uint64_t index, reports::Run* run) {
      if (run == nullptr) return hunt.goesOn();
      // A run that crashed cannot say whether its fault hit, and does not keep a series going.
      // One whose hit met no traffic does, since the next may.
      const bool hit = !run->faults.empty() && run->faults.back().hits > 0;
      if (hit) struck[strikes[index].series] = true;
      if (hit || run->verdict == reports::Verdict::kFail) {
        run->scenario = scenario.name + " swept";
        run->seed = seed;
        const Scenario swept = scenarioOf(explore::print(draft(index)), bench);
        run->replay = replay + " # at " + reports::shellWord(swept.faults.back().identity);
        hunt.add(std::move(*run), bench, [&] { return draft(index); });
      }
      return hunt.goesOn();
    });
    hunt.handBack();
    if (!hunt.goesOn()) return false;
    ended = std::move(struck);
    ended.flip();
  }
  return true;
}

int sweep(const Arguments& arguments) {
  const RunSettings settings = readRunSettings(arguments);
  const std::vector<Scenario> scenarios = loadScenarios(arguments);
  for (const Scenario& scenario : scenarios) {
    insistOnSim(scenario);
    if (!scenario.violations.empty()) {
      throw UsageError(scenario.file + " cannot be swept: it must keep every promise");
    }
  }
  Hunt hunt(arguments, settings, Duration::max(), 0, {});
  const bool whole = std::ranges::all_of(scenarios, [&](const Scenario& scenario) {
    return sweepScenario(scenario, arguments, settings, hunt);
  });
  return hunt.conclude(whole ? "" : "The sweep was stopped before its end.\n", !whole);
}

}  // namespace

Command sweepCommand() {
  std::vector<Option> options = runOptions({"--seed", "--tag", "--set"});
  for (Option& option : huntOptions("none")) options.push_back(std::move(option));
  return {.name = "sweep",
          .help = "Fail each call of a scenario in turn, and kill each node at each event.",
          .operand = "PATH",
          .operand_help = kPathHelp,
          .options = std::move(options),
          .run = sweep};
}

}  // namespace moonquake::cli
