#include <fmt/core.h>

#include "harness/campaign/console.h"
#include "harness/campaign/failure_text.h"
#include "harness/campaign/interruption.h"
#include "harness/cli/failure_search.h"
#include "harness/cli/load_scenarios.h"
#include "harness/cli/run_options.h"
#include "harness/explore/shrink.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

int shrinkFile(const Arguments& arguments) {
  const RunSettings settings = readRunSettings(arguments);
  const Duration time = readTime(arguments, "--time").value_or(std::chrono::minutes(5));
  const std::vector<harness::Scenario> scenarios = loadScenarios(arguments);
  if (scenarios.size() != 1) throw UsageError("shrink takes one scenario file");
  const harness::Scenario& scenario = scenarios.front();
  insistOnSim(scenario);
  const std::uint64_t seed = settings.seeds ? settings.seeds->low : scenario.seed;

  explore::Draft draft = explore::withoutTokens(*scenario.document);
  explore::put(draft, "seed", std::to_string(seed));
  const explore::Bench bench{.isolation = settings.isolation, .file = scenario.file};
  const harness::Scenario whole = scenarioOf(explore::print(draft), bench);
  reports::Run failure;
  runTrials(
      bench, 1,
      [&whole](std::uint64_t, const auto& options) { return explore::runTwice(whole, options); },
      [&failure](std::uint64_t, reports::Run* run) {
        if (run != nullptr) failure = std::move(*run);
        return true;
      });
  if (failure.verdict != reports::Verdict::kFail) {
    throw UsageError(
        fmt::format("{} does not fail in sim with seed {}; give the --seed of a run "
                    "that does",
                    scenario.file, seed));
  }
  failure.scenario = scenario.name;

  catchInterruptions();
  print(stderr, fmt::format("Seed {} breaks {}. Shrinking; Ctrl-C gives the best so far.\n", seed,
                            brokenPromises(failure)));
  const auto limit = std::chrono::steady_clock::now() + time;
  const explore::Shrunk shrunk = shrink(bench, std::move(draft), std::move(failure), [limit] {
    return std::chrono::steady_clock::now() < limit;
  });
  printScenario(shrunk.scenario);
  const reports::Violation& violation = shrunk.run.violations.at(0);
  print(stderr,
        fmt::format("After {}{}, it breaks {}: {}\n", reports::counted(shrunk.trials, "run"),
                    shrunk.finished ? "" : ", with cuts still untried", violation.promise,
                    violation.message));
  passOnInterruption();
  return kExitPassed;
}

}  // namespace

Command shrinkCommand() {
  std::vector<Option> options = runOptions({"--seed", "--set", "--jobs", "--timeout"});
  options.push_back({"--time", "TIME", "Stop after this wall time. Default: 5m."});
  return {.name = "shrink",
          .help = "Print the smallest scenario that fails in the same way.",
          .operand = "FILE",
          .operand_help = "A scenario that fails in sim.",
          .options = std::move(options),
          .run = shrinkFile};
}

}  // namespace moonquake::cli
