// What `explore` and `sweep` do with their runs: record each, and hand back each new kind of
// failure once, shrunk.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "harness/campaign/campaign_summary.h"
#include "harness/campaign/progress_reporter.h"
#include "harness/campaign/results_checkpointer.h"
#include "harness/cli/run_options.h"
#include "harness/explore/trials.h"
#include "harness/explore/yaml_tree.h"

namespace moonquake::cli {

/// Those of `run` that apply, and `--time`, `--first` and `--shrink`.
std::vector<Option> huntOptions(std::string_view default_time);

/// Throws UsageError if one is wrong.
void checkHuntOptions(const Arguments& arguments);
/// Throws UsageError, with the reason, if `run` would skip it in sim.
void insistOnSim(const harness::Scenario& scenario);
/// To standard output. Unlike a message it is the command's result, so a failure to write throws.
void printScenario(const explore::Draft& scenario);

class Hunt {
 public:
  /// Catches interruptions. `runs` is how many are planned, or 0.
  Hunt(const Arguments& arguments, const RunSettings& settings, Duration default_time,
       std::uint64_t runs, std::vector<reports::ScenarioInfo> scenarios);

  void trim(reports::Run& run) const { ledger_.trim(run); }
  /// The run has its name, seed and replay. `scenario` is called only if it failed. With `--first`,
  /// runs after the first failure are dropped, so that the results do not depend on `--jobs`.
  void add(reports::Run run, const explore::Bench& bench,
           const std::function<explore::Draft()>& scenario);
  /// Also shows progress and saves. Call it often.
  bool goesOn();
  /// Shrinks and prints what has been found since the last call. No runs may be under way.
  void handBack();
  /// Returns the exit status, unless it was interrupted.
  int conclude(const std::string& epilogue, bool cut_short = false);

 private:
  struct Find {
    std::string signature;
    explore::Bench bench;
    explore::Draft scenario;
    reports::Run run;
  };

  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }
  std::string save(const std::string& name, explore::Draft scenario) const;
  void say(std::string_view text);

  std::string program_;
  std::string folder_;
  Duration time_;
  Duration shrink_time_;
  bool stops_at_first_;
  Ledger ledger_;
  Progress progress_;
  Tally tally_;
  std::map<std::string, std::uint64_t> failures_;  ///< By signature.
  std::vector<Find> fresh_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace moonquake::cli
