#include <fmt/core.h>

#include <algorithm>

#include "harness/campaign/replay_command.h"
#include "harness/cli/failure_search.h"
#include "harness/explore/coverage.h"
#include "harness/explore/generator.h"
#include "harness/sim/random.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

/// Seeds are chosen a round at a time, by what the earlier rounds reached, so that a campaign is
/// the same whatever the number of jobs.
constexpr std::uint64_t kRunsInRound = 256;
constexpr std::uint64_t kSeedsCompared = 8;
constexpr std::uint64_t kOneRepeatedIn = 20;

class Explorer {
 public:
  Explorer(const Arguments& arguments, const RunSettings& settings, std::uint64_t seed)
      : program_(arguments.program),
        shard_(settings.shard),
        seed_(seed),
        runs_(readCount(arguments, "--runs").value_or(0)),
        bench_{.isolation = settings.isolation},
        hunt_(arguments, settings, runs_ > 0 ? Duration::max() : std::chrono::minutes(10), runs_,
              {{.name = "explore", .description = "Scenarios that seeds draw."}}) {
    bench_.options.make_witness = std::bind_front(&explore::Reach::witness, &reach_);
  }

  int run() {
    for (std::uint64_t done = 0; (runs_ == 0 || done < runs_) && hunt_.goesOn();
         done += kRunsInRound) {
      std::vector<std::uint64_t> seeds(
          std::min(kRunsInRound, runs_ > 0 ? runs_ - done : UINT64_MAX));
      for (std::uint64_t i = 0; i < seeds.size(); ++i) seeds[i] = seedOf(done + i);
      runRound(seeds);
      hunt_.handBack();
    }
    return hunt_.conclude(reachText());
  }

 private:
  /// The first is the campaign's own, which is how one run is replayed. Half of the rest are
  /// steered.
  std::uint64_t seedOf(std::uint64_t run) {
    const std::uint64_t place = run * shard_.count + shard_.index - 1;
    if (place == 0) return seed_;
    const std::uint64_t drawn = sim::Random(seed_, std::to_string(place)).next() >> 24;
    return run % 2 == 0 ? drawn : reach_.choose(drawn, kSeedsCompared);
  }

  void runRound(const std::vector<std::uint64_t>& seeds) {
    const auto trial = [&](std::uint64_t index, const harness::RunOptions& options) {
      const std::uint64_t seed = seeds[index];
      const harness::Scenario scenario =
          scenarioOf(explore::print(explore::drawScenario(seed)), bench_);
      reports::Run run = seed % kOneRepeatedIn == 0 ? explore::runTwice(scenario, options)
                                                    : runSim(scenario, seed, options);
      hunt_.trim(run);
      return run;
    };
    runTrials(bench_, seeds.size(), trial, [&](std::uint64_t index, reports::Run* run) {
      if (run != nullptr) {
        run->scenario = "explore";
        run->seed = seeds[index];
        run->replay =
            fmt::format("{} explore --seed {} --runs 1", reports::shellWord(program_), run->seed);
        hunt_.add(std::move(*run), bench_, [&] { return explore::drawScenario(seeds[index]); });
      }
      return hunt_.goesOn();
    });
  }

  std::string reachText() const {
    std::string text = fmt::format("{} of {} pairs of an event and a fault were reached, and ",
                                   reach_.pairsReached(), reach_.pairs());
    const std::vector<std::string> missed = reach_.pathsNeverReached();
    text += missed.empty() ? "every recovery path.\n" : "these recovery paths never:\n";
    for (const std::string& path : missed) text += fmt::format("  {}\n", path);
    return text;
  }

  std::string program_;
  Shard shard_;
  std::uint64_t seed_;
  std::uint64_t runs_;
  explore::Reach reach_;
  explore::Bench bench_;
  Hunt hunt_;
};

int exploreSeeds(const Arguments& arguments) {
  const RunSettings settings = readRunSettings(arguments);
  const std::uint64_t seed = settings.seeds ? settings.seeds->low : 1;
  if (!arguments.has("--print")) return Explorer(arguments, settings, seed).run();
  checkHuntOptions(arguments);
  readCount(arguments, "--runs");
  printScenario(explore::drawScenario(seed));
  return kExitPassed;
}

}  // namespace

Command exploreCommand() {
  std::vector<Option> options = huntOptions("10m, or none with --runs");
  options.insert(options.begin(),
                 {{"--seed", "N", "The first run's, from which the others follow. Default: 1."},
                  {"--runs", "N", "Stop after so many."},
                  {"--print", "", "Print the seed's scenario, and run nothing."}});
  return {.name = "explore",
          .help = "Draw scenarios at random, run them, and shrink each new failure.",
          .options = std::move(options),
          .run = exploreSeeds};
}

}  // namespace moonquake::cli
