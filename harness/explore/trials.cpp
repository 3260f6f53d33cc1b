#include "harness/explore/trials.h"

#include <stdexcept>

#include "harness/scenario/load.h"
#include "reports/results/json.h"
#include "reports/triage/triage.h"

namespace moonquake::explore {
namespace {

using harness::Scenario;
using reports::RunResult;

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
  void onFinished(std::uint64_t index, RunResult run) override { deliver(index, &run); }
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

RunResult runTwice(const Scenario& scenario, const harness::RunOptions& options) {
  RunResult run = runSim(scenario, scenario.seed, options);
  const std::string again = runSim(scenario, scenario.seed, options).trace_hash;
  if (again == run.trace_hash) return run;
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
  return findings.failures.at(0).signature;
}

}  // namespace moonquake::explore
