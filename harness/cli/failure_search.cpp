#include "harness/cli/failure_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>

#include "harness/campaign/console.h"
#include "harness/campaign/failure_text.h"
#include "harness/campaign/interruption.h"
#include "harness/campaign/replay_command.h"
#include "harness/explore/shrink.h"
#include "harness/known_failures/known_failures.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {

std::vector<OptionSpec> trialOptionSpecs() {
  std::vector<OptionSpec> options = runOptions({"--library", "--profile", "--jobs", "--timeout"});
  options.insert(options.begin(),
                 {"--mode", "sim|lockstep",
                  "Run in the simulator, or real processes in lockstep. Default: sim, or lockstep "
                  "for a library."});
  options.push_back(
      {"--known", "FILE", "Pass over the failures that this file lists, for whichever scenario."});
  return options;
}

std::vector<OptionSpec> searchOptions(std::string_view default_time) {
  std::vector<OptionSpec> options = {
      {"--time", "TIME", fmt::format("Stop after this wall time. Default: {}.", default_time)},
      {"--first", "", "Stop at the first failure."},
      {"--shrink", "TIME",
       "The time limit for shrinking each new failure, or 0 not to shrink. Default: 30s, or 2m in "
       "lockstep."}};
  std::ranges::move(trialOptionSpecs(), std::back_inserter(options));
  std::ranges::move(runOptions({"--shard", "--out", "--leg"}), std::back_inserter(options));
  return options;
}

void checkSearchOptions(const CommandArguments& arguments) {
  for (const char* option : {"--time", "--shrink"}) readTime(arguments, option);
}

void requireRunnable(const harness::Scenario& scenario, const RunSettings& settings) {
  if (settings.mode == harness::RunMode::kLive)
    throw UsageError("--mode: a live run does not repeat; use lockstep, or sim");
  const std::string why = reasonToSkip(scenario, settings);
  if (why.empty()) return;
  // The text after the semicolon is advice that applies only to `run`.
  throw UsageError(fmt::format("{} does not run in {}: {}", scenario.file,
                               toString(settings.modeOf(scenario)), why.substr(0, why.find(';'))));
}

explore::TrialOptions trialOptionsFor(const harness::Scenario& scenario,
                                      const CommandArguments& arguments,
                                      const RunSettings& settings) {
  explore::TrialOptions options{.mode = settings.modeOf(scenario),
                                .live = settings.live,
                                .isolation = settings.isolation,
                                .file = scenario.file};
  for (const harness::NodeSpec& node : scenario.nodes) {
    for (const auto& [promise, reason] : node.capabilities.not_promised)
      options.not_promised.emplace(toString(promise));
  }
  if (const auto path = arguments.get("--known")) {
    for (const reports::KnownFailure& failure : harness::readKnownFailures(*path).failures) {
      if (!failure.expired) options.known_signatures.insert(failure.signature);
    }
  }
  return options;
}

std::vector<std::string> optionsForSavedFile(const explore::TrialOptions& trial_options) {
  if (trial_options.mode == harness::RunMode::kSim) return {};
  std::vector<std::string> words = {"--mode", std::string(toString(trial_options.mode))};
  if (trial_options.live.soft_gpu) words.emplace_back("--soft-gpu");
  return words;
}

void printScenario(const explore::YamlTree& scenario) {
  campaign::print(stdout, explore::print(scenario));
  if (std::ferror(stdout) != 0 && errno != EPIPE) {
    throw std::system_error(errno, std::generic_category(), "cannot write the scenario");
  }
}

FailureSearch::FailureSearch(const CommandArguments& arguments, const RunSettings& settings,
                             Duration default_time, std::uint64_t runs,
                             std::vector<reports::ScenarioInfo> scenarios)
    : program_(arguments.program),
      folder_(settings.out + "/found"),
      time_limit_(readTime(arguments, "--time").value_or(default_time)),
      shrink_time_limit_(readTime(arguments, "--shrink")),
      stops_at_first_(arguments.has("--first")),
      checkpointer_(settings.out, resultsHeader(settings, std::move(scenarios)),
                    runs > 0 ? runs : UINT64_MAX),
      progress_(stderr, runs, true, time_limit_) {
  campaign::catchInterruptions();
}

void FailureSearch::add(reports::RunResult run, const explore::TrialOptions& trial_options,
                        const std::function<explore::YamlTree()>& scenario) {
  if (stops_at_first_ && !failure_counts_.empty()) return;
  verdict_counts_.add(run.verdict);
  const std::string signature = explore::signatureOf(run);
  if (!signature.empty() && ++failure_counts_[signature] == 1) {
    // The scenario is saved at once, so that it survives however the shrinking ends.
    run.file = saveScenario(signature + "-whole", scenario());
    new_failures_.push_back({signature, trial_options, scenario(), run});
    printMessage(fmt::format("Run {} is a new kind of failure, {}:\n{}", verdict_counts_.total(),
                             signature, campaign::describeFailure(run)));
  }
  checkpointer_.add(std::move(run));
}

bool FailureSearch::shouldContinue() {
  progress_.show(verdict_counts_.total(), verdict_counts_[reports::Verdict::kFail], elapsed());
  checkpointer_.checkpoint();
  return !campaign::interrupted() && elapsed() < time_limit_ &&
         (!stops_at_first_ || failure_counts_.empty());
}

void FailureSearch::shrinkNewFailures() {
  for (NewFailure& failure : std::exchange(new_failures_, {})) {
    if (campaign::interrupted() || shrink_time_limit_ == Duration::zero()) continue;
    const bool simulated = failure.trial_options.mode == harness::RunMode::kSim;
    const Duration deadline =
        elapsed() + shrink_time_limit_.value_or(std::chrono::seconds(simulated ? 30 : 120));
    const explore::ShrinkResult shrunk =
        shrink(failure.trial_options, std::move(failure.scenario), std::move(failure.run),
               [this, deadline] { return elapsed() < deadline; });
    printMessage(fmt::format(
        "{}, shrunk{} in {}:\n\n{}\nreplay: {}\n{}\n", failure.signature,
        shrunk.finished ? "" : " in part", reports::pluralize(shrunk.trials, "run"),
        explore::print(shrunk.scenario),
        campaign::replayCommand(program_, "run", saveScenario(failure.signature, shrunk.scenario),
                                std::stoull(shrunk.scenario.find("seed")->text),
                                optionsForSavedFile(failure.trial_options)),
        shrunk.repeats ? "" : kDoesNotRepeat));
  }
}

int FailureSearch::finish(const std::string& epilogue, bool stopped_early) {
  const bool unfinished = stopped_early || campaign::interrupted();
  checkpointer_.close(unfinished);
  printMessage(fmt::format("{} in {:.1f} s{}\n", verdict_counts_.text(),
                           std::chrono::duration<double>(elapsed()).count(),
                           unfinished ? "; runs are missing" : ""));
  for (const auto& [signature, runs] : failure_counts_) {
    printMessage(fmt::format("  {}: {}\n", signature, reports::pluralize(runs, "run")));
  }
  printMessage(fmt::format("{}results: {}\n", epilogue, checkpointer_.path()));
  campaign::reraiseInterruption();
  // A generated fault often hits nothing, but the promises were still checked, so inconclusive runs
  // do not prevent a pass.
  const bool passed =
      failure_counts_.empty() && verdict_counts_[reports::Verdict::kPass] > 0 && !stopped_early;
  if (passed) return kExitPassed;
  return failure_counts_.empty() ? kExitInconclusive : kExitFailed;
}

std::string FailureSearch::saveScenario(const std::string& name, explore::YamlTree scenario) const {
  // The file's name becomes the scenario's, so that names in the folder are unique.
  explore::erase(scenario, "name");
  std::filesystem::create_directories(folder_);
  std::string path = fmt::format("{}/{}.yaml", folder_, name);
  if (!(std::ofstream(path) << explore::print(scenario) << std::flush)) {
    throw UsageError(path + " cannot be written");
  }
  return path;
}

void FailureSearch::printMessage(std::string_view text) {
  progress_.clear();
  campaign::print(stdout, text);
}

}  // namespace moonquake::cli
