#include <fmt/core.h>

#include <algorithm>
#include <system_error>

#include "harness/campaign/campaign_summary.h"
#include "harness/campaign/console.h"
#include "harness/campaign/interruption.h"
#include "harness/campaign/progress_reporter.h"
#include "harness/campaign/replay_command.h"
#include "harness/campaign/results_checkpointer.h"
#include "harness/cli/debug_sinks.h"
#include "harness/cli/exit_status.h"
#include "harness/cli/load_scenarios.h"
#include "harness/cli/run_options.h"
#include "harness/cli/subcommand.h"
#include "harness/live/library_load_check.h"
#include "harness/run/run.h"

namespace moonquake::cli {
namespace {

using harness::Mode;
using harness::Scenario;
using reports::Run;
using reports::Verdict;

std::string reasonToSkip(const Scenario& scenario, const RunSettings& settings) {
  const Mode mode = settings.mode;
  if (std::ranges::count(scenario.modes, mode) == 0) {
    return fmt::format("the scenario's modes leave out {}", toString(mode));
  }
  return mode == Mode::kLive ? live::reasonToSkip(scenario, settings.live)
                             : harness::whyNotInSim(scenario);
}

/// The options that can change a run's result, which its replay therefore needs.
std::vector<std::string> replayOptions(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const char* name : {"--mode", "--device", "--launcher", "--set", "--timeout"}) {
    for (const std::string& value : arguments.all(name)) words.insert(words.end(), {name, value});
  }
  for (const char* name : {"--netns", "--soft-gpu"}) {
    if (arguments.has(name)) words.emplace_back(name);
  }
  hideTokens(words);
  return words;
}

std::vector<reports::ScenarioInfo> describe(std::span<const Scenario> scenarios) {
  std::vector<reports::ScenarioInfo> infos;
  for (const Scenario& scenario : scenarios) {
    infos.push_back({scenario.name, scenario.description, scenario.source});
  }
  return infos;
}

class RunCommand final : public Campaign {
 public:
  RunCommand(const Arguments& arguments, const RunSettings& settings, const Plan& plan)
      : settings_(settings),
        plan_(plan),
        program_(arguments.program),
        replay_options_(replayOptions(arguments)),
        ledger_(settings.out, headOf(settings, describe(plan.scenarios())), plan.size()),
        sinks_(settings.log, settings.trace),
        progress_(stderr, plan.size(), !settings.log && !settings.trace),
        summary_([this](std::string_view text) {
          progress_.clear();
          print(stdout, text);
        }) {}

  std::uint64_t size() const override { return plan_.size(); }

  std::optional<Run> skip(std::uint64_t index) const override {
    std::string reason = reasonToSkip(*plan_[index].scenario, settings_);
    if (reason.empty()) return std::nullopt;
    return Run{.verdict = Verdict::kSkipped, .reason = std::move(reason)};
  }

  Run run(std::uint64_t index, const harness::LineSink& on_event) const override {
    const Job job = plan_[index];
    const harness::RunOptions options = sinks_.runOptions(on_event);
    Run run = settings_.mode == Mode::kLive
                  ? runLive(*job.scenario, job.seed, settings_.live, options)
                  : runSim(*job.scenario, job.seed, options);
    ledger_.trim(run);
    return run;
  }

  void judge(std::uint64_t index, Run& run) const override {
    harness::judge(*plan_[index].scenario, run);
  }

  void finished(std::uint64_t index, Run run) override {
    label(index, run);
    summary_.add(run, index + 1 == size() || plan_[index + 1].scenario != plan_[index].scenario);
    ledger_.add(std::move(run));
  }

  void waiting(const EarlyRuns& early) override {
    const std::uint64_t done = summary_.tally().total() + early.size();
    progress_.show(done, summary_.tally()[Verdict::kFail], elapsed());
    if (missing() == 0) return;
    ledger_.keepUp(early.size(), [&] {
      std::vector<Run> runs;
      for (const auto& [index, run] : early) label(index, runs.emplace_back(run));
      return runs;
    });
  }

  /// Saves the runs that have finished, and returns the exit status.
  int conclude() {
    summary_.finish(elapsed(), missing());
    ledger_.close(missing() > 0);
    print(stdout, fmt::format("results: {}\n", ledger_.path()));
    sinks_.checkTrace();
    return exitStatus(summary_.tally());
  }

 private:
  std::uint64_t missing() const { return plan_.size() - summary_.tally().total(); }

  void label(std::uint64_t index, Run& run) const {
    const Job job = plan_[index];
    run.scenario = job.scenario->name;
    run.file = job.scenario->file;
    run.seed = job.seed;
    run.mode = toString(settings_.mode);
    run.replay = replayLine(program_, run.file, run.seed, replay_options_);
  }

  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

  const RunSettings& settings_;
  const Plan& plan_;
  std::string program_;
  std::vector<std::string> replay_options_;
  Ledger ledger_;
  DebugSinks sinks_;
  Progress progress_;
  Summary summary_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

int run(const Arguments& arguments) {
  RunSettings settings = readRunSettings(arguments);
  const std::vector<Scenario> scenarios = loadScenarios(arguments);
  const Plan plan(scenarios, settings.seeds, settings.shard);
  if ((settings.log || settings.trace) && plan.size() > 1) {
    throw UsageError(
        fmt::format("--log and --trace follow one run, and this would be {}; name one "
                    "scenario and one seed",
                    plan.size()));
  }

  if (settings.mode == Mode::kLive) {
    if (std::string why = live::whyLibrariesDoNotLoad(scenarios); !why.empty())
      throw UsageError(why);
  }

  // A busy machine stretches a live run, and a node that hangs is noticed without this limit.
  if (settings.mode == Mode::kLive && !arguments.has("--timeout")) {
    settings.isolation.time_limit +=
        20 * std::ranges::max_element(scenarios, {}, &Scenario::duration)->duration;
  }

  RunCommand command(arguments, settings, plan);
  // A run in this process cannot be stopped half-way, so there a signal keeps its usual effect.
  if (!settings.isolation.in_process) catchInterruptions();
  try {
    runCampaign(command, settings.isolation);
  } catch (const std::system_error&) {
    command.conclude();
    throw;
  }
  const int status = command.conclude();
  passOnInterruption();
  return status;
}

}  // namespace

Command runCommand() {
  return {.name = "run",
          .help = "Run scenarios, and judge each run.",
          .operand = "PATH",
          .operand_help = kPathHelp,
          .options = runOptions(),
          .run = run};
}

}  // namespace moonquake::cli
