#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "harness/campaign/replay_command.h"
#include "harness/cli/failure_search.h"
#include "harness/cli/load_scenarios.h"
#include "harness/cli/run_preparation.h"
#include "harness/explore/coverage.h"
#include "harness/explore/generator.h"
#include "harness/sim/named_random.h"

namespace moonquake::cli {
namespace {

/// Seeds are chosen a round at a time, from the coverage of the earlier rounds, so that a campaign
/// is the same for any number of jobs.
constexpr std::uint64_t kRunsPerRound = 256;
constexpr std::uint64_t kLockstepRunsPerRound = 64;
constexpr std::uint64_t kSeedCandidates = 8;
constexpr std::uint64_t kDeterminismCheckInterval = 20;
constexpr std::uint64_t kFullRecoveryInterval = 10;

/// Runs generated scenarios until the time or the number of runs is used up.
class ExploreCommand {
 public:
  ExploreCommand(const CommandArguments& arguments, const RunSettings& settings,
                 const harness::Scenario& sample, explore::ScenarioSpace space, std::uint64_t seed)
      : program_(arguments.program),
        space_(std::move(space)),
        shard_(settings.shard),
        seed_(seed),
        runs_(readCount(arguments, "--runs").value_or(0)),
        coverage_(space_),
        trial_options_(trialOptionsFor(sample, arguments, settings)),
        search_(arguments, settings, runs_ > 0 ? Duration::max() : std::chrono::minutes(10), runs_,
                {{.name = "explore", .description = "Scenarios generated from seeds."}}) {
    std::ranges::move(replayOptions(arguments, trial_options_.mode),
                      std::back_inserter(replay_options_));
    trial_options_.run_options.make_observer =
        std::bind_front(&explore::Coverage::makeObserver, &coverage_);
  }

  int run() {
    const std::uint64_t round = space_.lockstep ? kLockstepRunsPerRound : kRunsPerRound;
    for (std::uint64_t done = 0; (runs_ == 0 || done < runs_) && search_.shouldContinue();
         done += round) {
      std::vector<std::uint64_t> seeds(std::min(round, runs_ > 0 ? runs_ - done : UINT64_MAX));
      for (std::uint64_t i = 0; i < seeds.size(); ++i) seeds[i] = seedOf(done + i);
      runRound(seeds);
      search_.shrinkNewFailures();
    }
    return search_.finish(coverageText());
  }

 private:
  /// The first run uses the campaign's own seed, which is how a single run is replayed. Half of the
  /// other seeds are chosen to increase coverage.
  std::uint64_t seedOf(std::uint64_t run) {
    const std::uint64_t index_in_campaign = run * shard_.count + shard_.index - 1;
    if (index_in_campaign == 0) return seed_;
    const std::uint64_t random_seed =
        sim::namedRandom(seed_, std::to_string(index_in_campaign)).next() >> 24;
    return run % 2 == 0 ? random_seed : coverage_.chooseSeed(random_seed, kSeedCandidates);
  }

  reports::RunResult runScenario(const harness::Scenario& scenario,
                                 harness::RunOptions options) const {
    // Our own engine seldom takes long, and if it does, it may have hung.
    if (!space_.engine.uses_env && scenario.seed % kFullRecoveryInterval != 1)
      options.max_recovery_time = explore::kShortRecoveryTime;
    return scenario.seed % kDeterminismCheckInterval == 0
               ? runTwice(trial_options_, scenario, options)
               : runOnce(trial_options_, scenario, options);
  }

  void runRound(const std::vector<std::uint64_t>& seeds) {
    const auto trial = [&](std::uint64_t index, const harness::RunOptions& options) {
      const std::uint64_t seed = seeds[index];
      const harness::Scenario scenario =
          scenarioOf(explore::print(explore::generateScenario(seed, space_)), trial_options_);
      reports::RunResult run = runScenario(scenario, options);
      search_.trim(run);
      return run;
    };
    runTrials(trial_options_, seeds.size(), trial,
              [&](std::uint64_t index, reports::RunResult* run) {
                if (run != nullptr) {
                  run->scenario = "explore";
                  run->seed = seeds[index];
                  run->replay =
                      campaign::replayCommand(program_, "explore", "", run->seed, replay_options_);
                  search_.add(std::move(*run), trial_options_,
                              [&] { return explore::generateScenario(seeds[index], space_); });
                }
                return search_.shouldContinue();
              });
  }

  std::string coverageText() const {
    std::string text = fmt::format("{} of {} pairs of an event and a fault were reached",
                                   coverage_.pairsCovered(), coverage_.pairs());
    if (!space_.engine.emits_events) return text + ".\n";
    const std::vector<std::string> missed = coverage_.uncoveredPaths();
    text += missed.empty() ? ", and every recovery path.\n" : ", and these recovery paths never:\n";
    for (const std::string& path : missed) text += fmt::format("  {}\n", path);
    return text;
  }

  std::string program_;
  std::vector<std::string> replay_options_{"--runs", "1"};
  explore::ScenarioSpace space_;
  reports::Shard shard_;
  std::uint64_t seed_;
  std::uint64_t runs_;
  explore::Coverage coverage_;
  explore::TrialOptions trial_options_;
  FailureSearch search_;
};

int exploreSeeds(const CommandArguments& arguments) {
  RunSettings settings = readRunSettings(arguments);
  const std::uint64_t seed = settings.seeds ? settings.seeds->low : 1;
  // It stands for the generated scenarios in whatever depends only on their engine.
  const harness::Scenario sample =
      parseScenario("nodes: {a: , b: }\nworkload: {from: a, to: b}", "explore", arguments);
  const explore::ScenarioSpace space = settings.modeOf(sample) == harness::RunMode::kLockstep
                                           ? explore::lockstepSpaceOf(sample)
                                           : explore::ScenarioSpace();
  requireRunnable(sample, settings);
  if (arguments.has("--print")) {
    checkSearchOptions(arguments);
    readCount(arguments, "--runs");
    printScenario(explore::generateScenario(seed, space));
    return kExitPassed;
  }
  prepareRuns({&sample, 1}, settings);
  return ExploreCommand(arguments, settings, sample, space, seed).run();
}

}  // namespace

Subcommand exploreCommand() {
  std::vector<OptionSpec> options = searchOptions("10m, or none with --runs");
  options.insert(
      options.begin(),
      {{"--seed", "N", "The first run's seed, from which the others are derived. Default: 1."},
       {"--runs", "N", "Stop after this many runs."},
       {"--print", "", "Print the seed's scenario, and run nothing."}});
  return {.name = "explore",
          .help = "Generate random scenarios, run them, and shrink each new failure.",
          .options = std::move(options),
          .run = exploreSeeds};
}

}  // namespace moonquake::cli
