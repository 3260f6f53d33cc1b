#include "harness/explore/trials.h"

#include <algorithm>
#include <stdexcept>

#include "harness/live/run_modes.h"
#include "harness/scenario/load.h"
#include "reports/results/json.h"
#include "reports/triage/run_reader.h"
#include "reports/triage/triage.h"

namespace moonquake::explore {
namespace {

using harness::Scenario;
using reports::RunResult;

/// Triage takes whatever follows the first violation for its symptom, so those that are of no
/// interest go last.
void excuseKnownViolations(const TrialOptions& trial_options, RunResult& run) {
  if (run.verdict != reports::Verdict::kFail) return;
  if (trial_options.known_signatures.empty() && trial_options.not_promised.empty()) return;
  const auto is_new = [&](const reports::Violation& violation) {
    if (trial_options.not_promised.contains(violation.promise)) return false;
    const std::size_t known_before = run.known.size();
    const std::vector<reports::Failure> failures = reports::failuresOf(run, violation);
    for (const reports::Failure& failure : failures) {
      if (trial_options.known_signatures.contains(failure.signature))
        run.known.push_back(failure.signature);
    }
    return run.known.size() - known_before < failures.size();
  };
  const auto first_new = std::ranges::find_if(run.violations, is_new);
  if (first_new == run.violations.end()) {
    if (!run.known.empty()) run.verdict = reports::Verdict::kPass;
    return;
  }
  const std::ptrdiff_t excused = first_new - run.violations.begin();
  std::ranges::rotate(run.violations, first_new);
  if (std::vector<double>& times = run.timeline.violation_times;
      times.size() == run.violations.size())
    std::ranges::rotate(times, times.begin() + excused);
}

class TrialCampaign final : public campaign::Campaign {
 public:
  TrialCampaign(const TrialOptions& trial_options, std::uint64_t count, const Trial& trial,
                const TrialSink& sink)
      : trial_options_(trial_options), count_(count), trial_(trial), sink_(sink) {}

  std::uint64_t size() const override { return count_; }
  std::optional<RunResult> skip(std::uint64_t /*index*/) const override { return std::nullopt; }

  harness::RunMode modeOf(std::uint64_t /*index*/) const override { return trial_options_.mode; }

  RunResult run(std::uint64_t index, const harness::RunOptions& watch) const override {
    harness::RunOptions options = trial_options_.run_options;
    options.on_event = watch.on_event;
    options.events_executed = watch.events_executed;
    return trial_(index, std::move(options));
  }

  void updateVerdict(std::uint64_t /*index*/, RunResult& run) const override {
    harness::assignVerdict({}, run);
  }
  void onFinished(std::uint64_t index, RunResult run) override {
    run.mode = toString(trial_options_.mode);
    excuseKnownViolations(trial_options_, run);
    deliver(index, &run);
  }
  void onPoll(const campaign::OutOfOrderRuns& /*out_of_order*/) override { deliver(0, nullptr); }

 private:
  void deliver(std::uint64_t index, RunResult* run) {
    if ((count_ > 0 || run != nullptr) && !sink_(index, run)) count_ = 0;
  }

  const TrialOptions& trial_options_;
  std::uint64_t count_;
  const Trial& trial_;
  const TrialSink& sink_;
};

/// Works like `runOnce`, but leaves this process fit for another run. A lockstep run does not,
/// since its nodes are forked from it.
RunResult runAside(const TrialOptions& trial_options, const Scenario& scenario,
                   const harness::RunOptions& options) {
  if (trial_options.mode == harness::RunMode::kSim)
    return runOnce(trial_options, scenario, options);
  return runTrial(
      {.mode = trial_options.mode, .isolation = {.time_limit = trial_options.isolation.time_limit}},
      [&](std::uint64_t, const auto&) { return runOnce(trial_options, scenario, options); });
}

}  // namespace

Scenario scenarioOf(const std::string& text, const TrialOptions& trial_options) {
  harness::ScenarioOrErrors loaded = harness::parseScenario(text, trial_options.file);
  if (!loaded.scenario) throw std::runtime_error(loaded.errors.front() + ", in:\n" + text);
  return std::move(*loaded.scenario);
}

void runTrials(const TrialOptions& trial_options, std::uint64_t count, const Trial& trial,
               const TrialSink& sink) {
  TrialCampaign trials(trial_options, count, trial, sink);
  campaign::runCampaign(trials, trial_options.isolation);
}

RunResult runTrial(const TrialOptions& trial_options, const Trial& trial) {
  RunResult result{.verdict = reports::Verdict::kSkipped};
  runTrials(trial_options, 1, trial, [&result](std::uint64_t, RunResult* run) {
    if (run != nullptr) result = std::move(*run);
    return true;
  });
  return result;
}

RunResult runOnce(const TrialOptions& trial_options, const Scenario& scenario,
                  const harness::RunOptions& options) {
  return runInMode(trial_options.mode, scenario, scenario.seed, trial_options.live, options);
}

RunResult runTwice(const TrialOptions& trial_options, const Scenario& scenario,
                   const harness::RunOptions& options) {
  RunResult other = runAside(trial_options, scenario, options);
  // A run that the time limit has cut short has no hash to compare.
  if (other.verdict == reports::Verdict::kInconclusive && other.trace_hash.empty()) return other;
  RunResult run = runOnce(trial_options, scenario, options);
  if (other.trace_hash == run.trace_hash) return run;
  run.violations.push_back(
      {std::string(kDeterminism), "two runs of one seed had different traces"});
  assignVerdict(scenario, run);
  return run;
}

std::string signatureOf(const RunResult& run) {
  if (run.verdict != reports::Verdict::kFail) return "";
  reports::Triage triage;
  triage.read("results.json", toJson(reports::CampaignResults{.runs = {run}}));
  const reports::TriageFindings findings = triage.finish(true);
  const auto first_new = std::ranges::find_if(findings.failures, [&](const auto& failure) {
    return std::ranges::count(run.known, failure.signature) == 0;
  });
  return (first_new == findings.failures.end() ? findings.failures.at(0) : *first_new).signature;
}

}  // namespace moonquake::explore
