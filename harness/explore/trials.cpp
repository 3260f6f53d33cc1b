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
  std::vector<reports::Violation> others;
  std::vector<reports::Violation> excused;
  for (const reports::Violation& violation : run.violations) {
    bool is_new = false;
    for (const reports::Failure& failure : reports::failuresOf(run, violation)) {
      if (trial_options.not_promised.contains(violation.promise)) break;
      const bool is_known = trial_options.known_signatures.contains(failure.signature);
      if (is_known) run.known.push_back(failure.signature);
      is_new |= !is_known;
    }
    (is_new ? others : excused).push_back(violation);
  }
  if (others.empty() && !run.known.empty()) run.verdict = reports::Verdict::kPass;
  run.violations = std::move(others);
  run.violations.insert(run.violations.end(), excused.begin(), excused.end());
}

class TrialCampaign final : public campaign::Campaign {
 public:
  TrialCampaign(const TrialOptions& trial_options, std::uint64_t count, const Trial& trial,
                const TrialSink& sink)
      : trial_options_(trial_options), count_(count), trial_(trial), sink_(sink) {}

  std::uint64_t size() const override { return count_; }
  std::optional<RunResult> skip(std::uint64_t /*index*/) const override { return std::nullopt; }

  RunResult run(std::uint64_t index, const harness::LineSink& on_event) const override {
    harness::RunOptions options = trial_options_.run_options;
    options.on_event = on_event;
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
  const Trial trial = [&](std::uint64_t, const harness::RunOptions&) {
    return runOnce(trial_options, scenario, options);
  };
  // Nodes are forked from the process of a lockstep run, so each such run needs a new one.
  const bool simulated = trial_options.mode == harness::RunMode::kSim;
  const campaign::IsolationOptions one_child{.time_limit = trial_options.isolation.time_limit};
  const RunResult other = simulated ? trial(0, options) : runTrial({.isolation = one_child}, trial);
  RunResult run = trial(0, options);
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
