#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <system_error>

#include "harness/campaign/campaign_summary.h"
#include "harness/campaign/console.h"
#include "harness/campaign/interruption.h"
#include "harness/campaign/progress_reporter.h"
#include "harness/campaign/replay_command.h"
#include "harness/campaign/results_checkpointer.h"
#include "harness/cli/baseline_check.h"
#include "harness/cli/exit_status.h"
#include "harness/cli/load_scenarios.h"
#include "harness/cli/log_and_trace_sinks.h"
#include "harness/cli/run_options.h"
#include "harness/cli/run_preparation.h"
#include "harness/cli/subcommand.h"
#include "harness/run/adapted_scenario.h"
#include "harness/run/run.h"

namespace moonquake::cli {
namespace {

using harness::RunMode;
using harness::Scenario;
using reports::RunResult;
using reports::Verdict;

std::vector<reports::ScenarioInfo> scenarioInfos(std::span<const Scenario> scenarios) {
  std::vector<reports::ScenarioInfo> infos;
  for (const Scenario& scenario : scenarios) {
    infos.push_back({scenario.name, scenario.description, scenario.source});
  }
  return infos;
}

/// The campaign of `moonquake run`: it runs each planned scenario and seed, and prints and saves
/// the results.
class RunCommand final : public campaign::Campaign {
 public:
  RunCommand(const CommandArguments& arguments, const RunSettings& settings,
             const campaign::CampaignPlan& plan)
      : settings_(settings),
        plan_(plan),
        arguments_(arguments),
        baseline_(arguments.has("--known") ? std::optional(BaselineCheck(arguments, settings.out))
                                           : std::nullopt),
        checkpointer_(settings.out, resultsHeader(settings, scenarioInfos(plan.scenarios())),
                      plan.size()),
        sinks_(settings.log, settings.trace),
        progress_(stderr, plan.size(), !settings.log && !settings.trace),
        summary_([this](std::string_view text) {
          progress_.clear();
          campaign::print(stdout, text);
        }) {}

  std::uint64_t size() const override { return plan_.size(); }

  std::optional<RunResult> skip(std::uint64_t index) const override {
    std::string reason = reasonToSkip(*plan_[index].scenario, settings_);
    if (reason.empty()) return std::nullopt;
    return RunResult{.verdict = Verdict::kSkipped, .reason = std::move(reason)};
  }

  RunMode modeOf(std::uint64_t index) const override {
    return settings_.modeOf(*plan_[index].scenario);
  }

  RunResult run(std::uint64_t index, const harness::RunOptions& watch) const override {
    const campaign::PlannedRun planned = plan_[index];
    RunResult run = runInMode(modeOf(index), *planned.scenario, planned.seed, settings_.live,
                              sinks_.runOptions(watch));
    checkpointer_.trim(run);
    return run;
  }

  void updateVerdict(std::uint64_t index, RunResult& run) const override {
    harness::assignVerdict(*plan_[index].scenario, run);
  }

  void onFinished(std::uint64_t index, RunResult run) override {
    label(index, run);
    const Scenario* scenario = plan_[index].scenario;
    if (baseline_) baseline_->add(*scenario, run);
    summary_.add(run, index + 1 == size() || plan_[index + 1].scenario != scenario,
                 allEnginesHave(*scenario, &harness::EngineCapabilities::emits_events));
    checkpointer_.add(std::move(run));
  }

  void onPoll(const campaign::OutOfOrderRuns& out_of_order) override {
    const std::uint64_t done = summary_.verdicts().total() + out_of_order.size();
    progress_.show(done, summary_.verdicts()[Verdict::kFail], elapsed());
    if (missingRuns() == 0) return;
    checkpointer_.checkpoint(out_of_order.size(), [&] {
      std::vector<RunResult> runs;
      for (const auto& [index, run] : out_of_order) {
        label(index, runs.emplace_back(run));
        if (baseline_) baseline_->excuse(*plan_[index].scenario, runs.back());
      }
      return runs;
    });
  }

  /// Saves the runs that have finished, and returns the exit status.
  int finish() {
    summary_.finish(elapsed(), missingRuns());
    checkpointer_.close(missingRuns() > 0);
    campaign::print(stdout, fmt::format("results: {}\n", checkpointer_.path()));
    sinks_.checkTrace();
    return baseline_ ? baseline_->finish(summary_.verdicts()) : exitStatus(summary_.verdicts());
  }

 private:
  std::uint64_t missingRuns() const { return plan_.size() - summary_.verdicts().total(); }

  void label(std::uint64_t index, RunResult& run) const {
    const campaign::PlannedRun planned = plan_[index];
    run.scenario = planned.scenario->name;
    run.file = planned.scenario->file;
    run.seed = planned.seed;
    const RunMode mode = modeOf(index);
    run.mode = toString(mode);
    run.replay = campaign::replayCommand(arguments_.program, "run", run.file, run.seed,
                                         replayOptions(arguments_, mode));
  }

  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

  const RunSettings& settings_;
  const campaign::CampaignPlan& plan_;
  const CommandArguments& arguments_;
  std::optional<BaselineCheck> baseline_;
  campaign::ResultsCheckpointer checkpointer_;
  LogAndTraceSinks sinks_;
  campaign::ProgressReporter progress_;
  campaign::CampaignSummary summary_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

int run(const CommandArguments& arguments) {
  RunSettings settings = readRunSettings(arguments);
  if (arguments.has("--record") && !arguments.has("--known"))
    throw UsageError("--record needs --known FILE, the file to write");
  std::vector<Scenario> scenarios = loadScenarios(arguments);
  if (arguments.has("--promises-only"))
    std::ranges::for_each(scenarios, harness::judgeOnlyPromises);
  const campaign::CampaignPlan plan(scenarios, settings.seeds, settings.shard);
  if ((settings.log || settings.trace) && plan.size() > 1) {
    throw UsageError(
        fmt::format("--log and --trace follow one run, and this would be {}; name one "
                    "scenario and one seed",
                    plan.size()));
  }
  if (settings.live.stop &&
      (plan.size() != 1 || settings.modeOf(*plan[0].scenario) != RunMode::kLockstep))
    throw UsageError(
        "--stop-at follows one run in lockstep; give --mode lockstep, one scenario and one seed");

  prepareRuns(scenarios, settings);

  RunCommand command(arguments, settings, plan);
  // A run in this process cannot be stopped halfway, so in that mode a signal keeps its default
  // effect.
  if (!settings.isolation.in_process) campaign::catchInterruptions();
  try {
    campaign::runCampaign(command, settings.isolation);
  } catch (const std::system_error&) {
    command.finish();
    throw;
  }
  const int status = command.finish();
  campaign::reraiseInterruption();
  return status;
}

}  // namespace

Subcommand runCommand() {
  return {.name = "run",
          .help = "Run scenarios, and give each run a verdict.",
          .operand = "PATH",
          .operand_help = kPathHelp,
          .options = runOptions(),
          .run = run};
}

}  // namespace moonquake::cli
