// The part that `explore` and `sweep` share: it records each run, and shrinks and prints the first
// failure of each signature.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/campaign/campaign_summary.h"
#include "harness/campaign/progress_reporter.h"
#include "harness/campaign/results_checkpointer.h"
#include "harness/cli/run_options.h"
#include "harness/explore/trials.h"
#include "harness/explore/yaml_tree.h"

namespace moonquake::cli {

/// Returns the options that say where and on what engine runs happen, and which failures are known.
std::vector<OptionSpec> trialOptionSpecs();
/// Returns the options of `run` that apply to a search, and `--time`, `--first` and `--shrink`.
std::vector<OptionSpec> searchOptions(std::string_view default_time);

/// Throws UsageError if one of those options is invalid.
void checkSearchOptions(const CommandArguments& arguments);
/// Throws UsageError, with the reason, if `run` would skip the scenario, or would run it live.
void requireRunnable(const harness::Scenario& scenario, const RunSettings& settings);
/// Returns how to run variants of the scenario. Call `prepareRuns` first.
explore::TrialOptions trialOptionsFor(const harness::Scenario& scenario,
                                      const CommandArguments& arguments,
                                      const RunSettings& settings);
/// Returns the options that `run` needs for a file that a search has saved.
std::vector<std::string> optionsForSavedFile(const explore::TrialOptions& trial_options);
/// Prints to standard output. The scenario is the command's result, so a failed write throws.
void printScenario(const explore::YamlTree& scenario);

inline constexpr std::string_view kDoesNotRepeat =
    "Its seed gave another run the second time, so a replay may not fail.\n";

class FailureSearch {
 public:
  /// Installs the handlers for interruptions. `runs` is the number of planned runs, or 0 if it is
  /// unknown.
  FailureSearch(const CommandArguments& arguments, const RunSettings& settings,
                Duration default_time, std::uint64_t runs,
                std::vector<reports::ScenarioInfo> scenarios);

  void trim(reports::RunResult& run) const { checkpointer_.trim(run); }
  /// `run` must already have its scenario name, seed and replay command. `scenario` is called only
  /// if the run failed. With `--first`, runs after the first failure are dropped, so that the
  /// results do not depend on `--jobs`.
  void add(reports::RunResult run, const explore::TrialOptions& trial_options,
           const std::function<explore::YamlTree()>& scenario);
  /// Returns false when the search should stop. It also shows progress and checkpoints the results,
  /// so call it often.
  bool shouldContinue();
  /// Shrinks and prints the failures found since the last call. No run may be in progress.
  void shrinkNewFailures();
  /// Saves the results and returns the exit status. After an interruption it re-raises the signal
  /// instead.
  int finish(const std::string& epilogue, bool stopped_early = false);

 private:
  /// The first failure of a signature, waiting to be shrunk.
  struct NewFailure {
    std::string signature;
    explore::TrialOptions trial_options;
    explore::YamlTree scenario;
    reports::RunResult run;
  };

  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }
  std::string saveScenario(const std::string& name, explore::YamlTree scenario) const;
  void printMessage(std::string_view text);

  std::string program_;
  std::string folder_;
  Duration time_limit_;
  std::optional<Duration> shrink_time_limit_;
  bool stops_at_first_;
  campaign::ResultsCheckpointer checkpointer_;
  campaign::ProgressReporter progress_;
  campaign::VerdictCounts verdict_counts_;
  /// The number of failed runs, by signature.
  std::map<std::string, std::uint64_t> failure_counts_;
  std::vector<NewFailure> new_failures_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace moonquake::cli
