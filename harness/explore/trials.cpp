#include "harness/explore/trials.h"

#include <stdexcept>

#include "harness/scenario/load.h"
#include "reports/results/json.h"
#include "reports/triage/triage.h"

namespace moonquake::explore {
namespace {

using harness::Scenario;
using reports::Run;

class Trials final : public cli::Campaign {
 public:
  Trials(const Bench& bench, std::uint64_t count, const Trial& trial, const TrialSink& sink)
      : bench_(bench), count_(count), trial_(trial), sink_(sink) {}

  std::uint64_t size() const override { return count_; }
  std::optional<Run> skip(std::uint64_t /*index*/) const override { return std::nullopt; }

  Run run(std::uint64_t index, const harness::LineSink& on_event) const override {
    harness::RunOptions options = bench_.options;
    options.on_event = on_event;
    return trial_(index, std::move(options));
  }

  void judge(std::uint64_t /*index*/, Run& run) const override { harness::judge({}, run); }
  void finished(std::uint64_t index, Run run) override { tell(index, &run); }
  void waiting(const cli::EarlyRuns& /*early*/) override { tell(0, nullptr); }

 private:
  void tell(std::uint64_t index, Run* run) {
    if ((count_ > 0 || run != nullptr) && !sink_(index, run)) count_ = 0;
  }

  const Bench& bench_;
  std::uint64_t count_;
  const Trial& trial_;
  const TrialSink& sink_;
};

}  // namespace

Scenario scenarioOf(const std::string& text, const Bench& bench) {
  harness::Loaded loaded = harness::parseScenario(text, bench.file);
  if (!loaded.scenario) throw std::runtime_error(loaded.errors.front() + ", in:\n" + text);
  return std::move(*loaded.scenario);
}

void runTrials(const Bench& bench, std::uint64_t count, const Trial& trial, const TrialSink& sink) {
  Trials trials(bench, count, trial, sink);
  cli::runCampaign(trials, bench.isolation);
}

Run runTwice(const Scenario& scenario, const harness::RunOptions& options) {
  Run run = runSim(scenario, scenario.seed, options);
  const std::string again = runSim(scenario, scenario.seed, options).trace_hash;
  if (again == run.trace_hash) return run;
  run.violations.push_back(
      {std::string(kDeterminism), "two runs of one seed had different traces"});
  judge(scenario, run);
  return run;
}

std::string signatureOf(const Run& run) {
  if (run.verdict != reports::Verdict::kFail) return "";
  reports::Triage triage;
  triage.read("results.json", toJson(reports::Results{.runs = {run}}));
  const reports::Findings findings = triage.finish(true);
  return findings.failures.at(0).signature;
}

}  // namespace moonquake::explore
