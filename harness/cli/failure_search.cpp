#include "harness/cli/failure_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "harness/campaign/console.h"
#include "harness/campaign/failure_text.h"
#include "harness/campaign/interruption.h"
#include "harness/campaign/replay_command.h"
#include "harness/explore/shrink.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {

std::vector<Option> huntOptions(std::string_view default_time) {
  std::vector<Option> options = {
      {"--time", "TIME", fmt::format("Stop after this wall time. Default: {}.", default_time)},
      {"--first", "", "Stop at the first failure."},
      {"--shrink", "TIME", "The most to spend on shrinking each new failure. Default: 30s."}};
  for (Option& option : runOptions({"--jobs", "--shard", "--out", "--leg", "--timeout"})) {
    options.push_back(std::move(option));
  }
  return options;
}

void checkHuntOptions(const Arguments& arguments) {
  for (const char* option : {"--time", "--shrink"}) readTime(arguments, option);
}

void insistOnSim(const harness::Scenario& scenario) {
  const std::string why = std::ranges::count(scenario.modes, harness::Mode::kSim) == 0
                              ? "its \"modes\" leave sim out"
                              : harness::whyNotInSim(scenario);
  // The rest is advice for `run`.
  if (!why.empty())
    throw UsageError(scenario.file + " does not run in sim: " + why.substr(0, why.find(';')));
}

void printScenario(const explore::Draft& scenario) {
  print(stdout, explore::print(scenario));
  if (std::ferror(stdout) != 0 && errno != EPIPE) {
    throw std::system_error(errno, std::generic_category(), "cannot write the scenario");
  }
}

Hunt::Hunt(const Arguments& arguments, const RunSettings& settings, Duration default_time,
           std::uint64_t runs, std::vector<reports::ScenarioInfo> scenarios)
    : program_(arguments.program),
      folder_(settings.out + "/found"),
      time_(readTime(arguments, "--time").value_or(default_time)),
      shrink_time_(readTime(arguments, "--shrink").value_or(std::chrono::seconds(30))),
      stops_at_first_(arguments.has("--first")),
      ledger_(settings.out, headOf(settings, std::move(scenarios)), runs > 0 ? runs : UINT64_MAX),
      progress_(stderr, runs, true, time_) {
  catchInterruptions();
}

void Hunt::add(reports::Run run, const explore::Bench& bench,
               const std::function<explore::Draft()>& scenario) {
  if (stops_at_first_ && !failures_.empty()) return;
  run.mode = toString(harness::Mode::kSim);
  tally_.add(run.verdict);
  const std::string signature = explore::signatureOf(run);
  if (!signature.empty() && ++failures_[signature] == 1) {
    // At once, so that it is there however the shrinking ends.
    run.file = save(signature + "-whole", scenario());
    fresh_.push_back({signature, bench, scenario(), run});
    say(fmt::format("Run {} is a new kind of failure, {}:\n{}", tally_.total(), signature,
                    describeFailure(run)));
  }
  ledger_.add(std::move(run));
}

bool Hunt::goesOn() {
  progress_.show(tally_.total(), tally_[reports::Verdict::kFail], elapsed());
  ledger_.keepUp();
  return !interrupted() && elapsed() < time_ && (!stops_at_first_ || failures_.empty());
}

void Hunt::handBack() {
  for (Find& find : std::exchange(fresh_, {})) {
    if (interrupted() || shrink_time_ == Duration::zero()) continue;
    const Duration limit = elapsed() + shrink_time_;
    const explore::Shrunk shrunk = shrink(find.bench, std::move(find.scenario), std::move(find.run),
                                          [this, limit] { return elapsed() < limit; });
    say(fmt::format("{}, shrunk{} in {}:\n\n{}\nreplay: {}\n\n", find.signature,
                    shrunk.finished ? "" : " in part", reports::counted(shrunk.trials, "run"),
                    explore::print(shrunk.scenario),
                    replayLine(program_, save(find.signature, shrunk.scenario),
                               std::stoull(shrunk.scenario.find("seed")->text), {})));
  }
}

int Hunt::conclude(const std::string& epilogue, bool cut_short) {
  const bool unfinished = cut_short || interrupted();
  ledger_.close(unfinished);
  say(fmt::format("{} in {:.1f} s{}\n", tally_.text(),
                  std::chrono::duration<double>(elapsed()).count(),
                  unfinished ? "; runs are missing" : ""));
  for (const auto& [signature, runs] : failures_) {
    say(fmt::format("  {}: {}\n", signature, reports::counted(runs, "run")));
  }
  say(fmt::format("{}results: {}\n", epilogue, ledger_.path()));
  passOnInterruption();
  // A drawn fault often finds nothing to strike. The promises were checked all the same.
  const bool proved = failures_.empty() && tally_[reports::Verdict::kPass] > 0 && !cut_short;
  if (proved) return kExitPassed;
  return failures_.empty() ? kExitInconclusive : kExitFailed;
}

std::string Hunt::save(const std::string& name, explore::Draft scenario) const {
  explore::erase(scenario, "name");  // The file's is its own, so the folder can be run as one.
  std::filesystem::create_directories(folder_);
  std::string path = fmt::format("{}/{}.yaml", folder_, name);
  if (!(std::ofstream(path) << explore::print(scenario) << std::flush)) {
    throw UsageError(path + " cannot be written");
  }
  return path;
}

void Hunt::say(std::string_view text) {
  progress_.clear();
  print(stdout, text);
}

}  // namespace moonquake::cli
