// Tests scenario generation, coverage guidance, sweeps and shrinking. Bugs are planted in a
// transport.
#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "harness/campaign/failure_text.h"
#include "harness/explore/coverage.h"
#include "harness/explore/generator.h"
#include "harness/explore/shrink.h"
#include "harness/explore/sweep.h"
#include "harness/live/run_modes.h"
#include "harness/lockstep/lockstep.h"
#include "harness/run/adapted_scenario.h"

namespace moonquake::explore {
namespace {

using harness::runSim;
using harness::Scenario;
using reports::Verdict;
using RunResult = reports::RunResult;

Scenario read(const std::string& text) { return scenarioOf(text, {}); }

/// After any task has been aborted, this transport sends only half of each request.
struct TruncatesAfterAbort : FaultProxyTransport {
  using FaultProxyTransport::FaultProxyTransport;

  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
    std::vector<Request> sent = requests;
    for (Request& request : sent) request.length -= canceled ? request.length / 2 : 0;
    return FaultProxyTransport::submitTransferTasks(batch, sent);
  }
  bool abortTask(SubBatchRef batch, int task) override {
    canceled = true;
    return FaultProxyTransport::abortTask(batch, task);
  }

  bool canceled = false;
};

ShrinkResult shrinkText(const std::string& text, const TrialOptions& trial_options) {
  const Scenario scenario = read(text);
  return shrink(trial_options, *scenario.document,
                runSim(scenario, scenario.seed, trial_options.run_options), [] { return true; });
}

TEST(Generator, EveryScenarioIsValidAndInTheFaultModelAndAllActionsOccur) {
  std::set<std::string_view> actions;
  std::set<std::string> texts;
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    const Scenario scenario = read(*texts.insert(print(generateScenario(seed))).first);
    EXPECT_EQ(scenario.seed, seed);
    EXPECT_TRUE(insideFaultModel(scenario)) << seed;
    for (const harness::Fault& fault : scenario.faults) actions.insert(fault.action->name);
  }
  EXPECT_EQ(actions.size(), harness::actionSpecs().size());
  EXPECT_TRUE(texts.contains(print(generateScenario(7))));
}

TEST(Generator, DrawsFatalTeardownsAndEachLostPortEvent) {
  std::set<std::string> missing = {"how: fatal", "lose_event: down", "lose_event: up"};
  for (std::uint64_t seed = 1; seed <= 1000 && !missing.empty(); ++seed) {
    const std::string text = print(generateScenario(seed));
    std::erase_if(missing, [&](const auto& key) { return text.find(key) != std::string::npos; });
  }
  EXPECT_EQ(missing, std::set<std::string>{});
}

TEST(Generator, DrawsEveryHardwareWithOverridesAndRails) {
  std::set<std::string> plain;
  std::set<std::string> overridden;
  bool reordered_rails = false;
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    const Scenario scenario = read(print(generateScenario(seed)));
    const YamlTree* hardware = scenario.document->find("hardware");
    if (hardware != nullptr && hardware->isMap()) {
      overridden.insert(hardware->find("base")->text);
    } else {
      plain.insert(hardware == nullptr ? "ideal" : hardware->text);
    }
    for (const harness::NodeSpec& node : scenario.nodes)
      reordered_rails |= !std::ranges::is_sorted(node.rails);
  }
  EXPECT_EQ(plain, (std::set<std::string>{"ideal", "infiniband", "roce", "roce-rails"}));
  EXPECT_EQ(overridden, plain);
  EXPECT_TRUE(reordered_rails);
}

const std::string kTwoNodes = "nodes: {a: , b: }\nworkload: {from: a, to: b}\n";

TEST(Generator, InLockstepDrawsWhatNeedsRealThreads) {
  const ScenarioSpace space = lockstepSpaceOf(read(kTwoNodes));
  std::set<std::string> missing = {"threads: ",  "[shm",       "by_name", "enable_progress_worker",
                                   "do: cancel", "unregister", "notify",  "do: stop"};
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    const std::string text = print(generateScenario(seed, space));
    std::erase_if(missing, [&](const auto& key) { return text.find(key) != std::string::npos; });
    const Scenario scenario = read(text);
    EXPECT_TRUE(insideFaultModel(scenario)) << text;
    EXPECT_EQ(live::defaultMode(scenario), harness::RunMode::kLockstep);
    EXPECT_FALSE(std::ranges::any_of(scenario.nodes, &harness::NodeSpec::on_gpu)) << text;
  }
  EXPECT_EQ(missing, std::set<std::string>{});
}

TEST(Generator, DrawsOnlyWhatALibraryOffers) {
  for (const char* profile :
       {"mooncake", "mooncake-tent", "moonquake", "ucx", "{offers: tcp}", "{offers: rdma}"}) {
    // The file is never loaded, and only has to look like a shared library.
    const ScenarioSpace space =
        lockstepSpaceOf(read(kTwoNodes + "library: /proc/self/exe\nprofile: " + profile));
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
      const std::string text = print(generateScenario(seed, space));
      const Scenario scenario = read(text);
      const harness::AdaptedScenario adapted = adaptToCapabilities(scenario);
      EXPECT_EQ(scenario.nodes.at(0).capabilities.description, space.engine.description);
      EXPECT_EQ(adapted.reason_to_skip, "") << text;
      for (const std::string& note : adapted.not_applicable)
        EXPECT_TRUE(note.starts_with("failover to TCP")) << note << " in:\n" << text;
    }
  }
}

TEST(Draft, PrintsWhatReadsBackTheSame) {
  const std::string text = print(*read("name: 'a: #b'\nnodes: {'null': , b: {count: 2}}\nfaults:\n"
                                       "workload: {from: 'null', to: [b]}\nexpect: {bytes: '> 1'}")
                                      .document);
  const Scenario again = read(text);
  EXPECT_EQ(again.name, "a: #b");
  EXPECT_EQ(again.flows.at(0).pairs.size(), 2);
  EXPECT_EQ(print(*again.document), text);
}

TEST(Reach, CountsWhatRunsCoverAndSteersAwayFromIt) {
  Coverage coverage;
  const std::size_t paths = coverage.uncoveredPaths().size();
  const harness::RunOptions options{.make_observer =
                                        std::bind_front(&Coverage::makeObserver, &coverage)};
  runSim(read("duration: 50ms\nnodes: {a: , b: }\nworkload: {from: a, to: b}\n"
              "faults: {do: submit_fail, at: 15ms, when: task_submitted, for: 15ms}"),
         1, options);
  EXPECT_EQ(coverage.uncoveredPaths().size(), paths - 1);
  EXPECT_EQ(std::ranges::count(coverage.uncoveredPaths(), "a task leaves RDMA, which refused it"),
            0);
  EXPECT_GT(coverage.pairsCovered(), 0);
  EXPECT_LT(coverage.pairsCovered(), eventTypes().size());

  std::set<std::uint64_t> chosen;
  for (int i = 0; i < 20; ++i) chosen.insert(coverage.chooseSeed(100, 8));
  EXPECT_GT(chosen.size(), 3);
}

TEST(Trials, ARunThatDependsOnItsProcessIsCaught) {
  const Scenario scenario = read("duration: 20ms\nnodes: {a: , b: }\nworkload: {from: a, to: b}");
  EXPECT_EQ(runTwice({}, scenario, {}).verdict, Verdict::kPass);
  int made = 0;
  const auto fail_later = [&made](std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(
        std::move(inner), FaultPolicy{.submit_fail_rate = ++made == 5 ? 1.0 : 0.0});
  };
  EXPECT_EQ(runTwice({}, scenario, {.wrap_transport = fail_later}).violations.at(0).promise,
            kDeterminism);
}

TEST(Trials, ALockstepRunThatDependsOnEarlierRunsIsCaught) {
  if (const std::string why = lockstep::whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
  const Scenario scenario = read("duration: 20ms\ntransports: tcp\n" + kTwoNodes);
  TrialOptions in_lockstep{.mode = harness::RunMode::kLockstep};
  const Trial twice = [&](std::uint64_t, const harness::RunOptions& options) {
    return runTwice(in_lockstep, scenario, options);
  };
  const RunResult sound = runTrial(in_lockstep, twice);
  EXPECT_EQ(sound.verdict, Verdict::kPass) << campaign::describeFailure(sound);

  harness::Arena shared(sizeof(int), harness::Arena::kShared);
  const std::atomic_ref made(*reinterpret_cast<int*>(shared.memory().data()));
  in_lockstep.run_options.wrap_transport = [&made](std::shared_ptr<Transport> inner) {
    if (++made == 1) usleep(100);
    return inner;
  };
  const RunResult run = runTrial(in_lockstep, twice);
  ASSERT_EQ(run.violations.size(), 1) << run.reason;
  EXPECT_EQ(run.violations[0].promise, kDeterminism);
}

TEST(Trials, ASignatureIsThatOfTheFirstViolationThatIsNew) {
  const reports::Violation early{"termination", "a task did not end"};
  const reports::Violation late{"finality", "a late write"};
  const auto outcome = [](const TrialOptions& options, std::vector<reports::Violation> violations) {
    return signatureOf(runTrial(options, [&](std::uint64_t, const auto&) {
      return RunResult{.verdict = Verdict::kFail, .violations = violations};
    }));
  };
  const std::string of_early = outcome({}, {early, late});
  const std::string of_late = outcome({}, {late});
  EXPECT_NE(of_early, of_late);
  EXPECT_EQ(outcome({.known_signatures = {of_early}}, {early, late}), of_late);
  EXPECT_EQ(outcome({.not_promised = {"termination"}}, {early, late}), of_late);
  EXPECT_EQ(outcome({.known_signatures = {of_early, of_late}}, {early, late}), "");
}

TEST(Trials, ARunThatIsSlowToRecoverCanBeCutShort) {
  const Scenario scenario =
      read(kTwoNodes + "duration: 20ms\nfaults: {do: delay, delay: 3s, at: 5ms}");
  const RunResult run = runSim(scenario, 1, {.max_recovery_time = kShortRecoveryTime});
  EXPECT_EQ(run.verdict, Verdict::kInconclusive);
  EXPECT_TRUE(run.reason.ends_with(" for recovery")) << run.reason;
  EXPECT_FALSE(runSim(scenario, 1).reason.ends_with(" for recovery"));
  EXPECT_EQ(runSim(read(kTwoNodes + "duration: 3s"), 1, {.max_recovery_time = kShortRecoveryTime})
                .verdict,
            Verdict::kPass);
}

TEST(Trials, ThoseThatEndedBehindASlowOneOutliveAStop) {
  std::vector<std::uint64_t> delivered;
  harness::Arena shared(sizeof(int), harness::Arena::kShared);
  const std::atomic_ref last_begun(*reinterpret_cast<int*>(shared.memory().data()));
  // The first and last trials never end, and the last begins only after the middle two have ended.
  const auto trial = [&](std::uint64_t index, const harness::RunOptions&) {
    if (index == 3) last_begun = 1;
    if (index == 0 || index == 3) pause();
    return RunResult{.verdict = Verdict::kFail};
  };
  runTrials({.isolation = {.jobs = 2}}, 4, trial, [&](std::uint64_t index, RunResult* run) {
    if (run != nullptr) delivered.push_back(index);
    return last_begun == 0;
  });
  EXPECT_EQ(delivered, (std::vector<std::uint64_t>{1, 2}));
}

TEST(Reductions, AlwaysTerminate) {
  for (std::uint64_t seed = 1; seed <= 3; ++seed) {
    YamlTree scenario = generateScenario(seed);
    std::set<std::string> seen;
    for (auto reductions = reductionsOf(scenario); !reductions.empty();
         reductions = reductionsOf(scenario)) {
      scenario = reductions[seed * seen.size() % reductions.size()];
      ASSERT_TRUE(seen.insert(print(scenario)).second) << print(scenario);
    }
  }
}

TEST(Shrink, KeepsOnlyWhatTheBugNeeds) {
  TrialOptions trial_options;
  trial_options.run_options.wrap_transport = [](auto inner) {
    return std::make_shared<TruncatesAfterAbort>(std::move(inner));
  };
  const ShrinkResult shrunk = shrinkText(R"(
duration: 50ms
tags: [x]
nodes: {a: {nics: 2}, b: {nics: 2}, c: }
engine: {transports/rdma/queue_depth: 8}
workload: [{from: [a, c], to: b, size: 1KiB..9KiB, batch: 2}, {from: b, to: c, size: 1}]
faults:
  - {do: delay, delay: 1us}
  - {do: cancel, node: a, at: 10ms, every: 10ms, times: 3}
  - {do: port_down, node: b, nic: 1, at: 45ms}
)",
                                         trial_options);
  const Scenario small = read(print(shrunk.scenario));
  EXPECT_TRUE(shrunk.finished);
  ASSERT_EQ(small.faults.size(), 1) << print(shrunk.scenario);
  EXPECT_EQ(small.faults[0].action->name, "cancel");
  EXPECT_FALSE(small.faults[0].every);
  EXPECT_EQ(small.nodes.size(), 2);
  EXPECT_EQ(small.flows.size(), 1);
  EXPECT_LT(small.duration, std::chrono::milliseconds(50));
  EXPECT_EQ(runSim(small, small.seed, trial_options.run_options).violations, shrunk.run.violations);
}

const std::string kFlipped =
    "nodes: {a: , b: }\nworkload: {from: a, to: b, size: 1, rate: 5/s}\n"
    "faults:\n  - {do: bit_flip}";

TEST(Shrink, LowersADurationThatWasLeftToItsDefault) {
  EXPECT_LT(read(print(shrinkText(kFlipped, {}).scenario)).duration, std::chrono::milliseconds(1));
}

TEST(Shrink, KeepsOnlyTheHardwareThatTheFailureNeeds) {
  const std::string hardware = "\nhardware: {base: infiniband, destroy_qp: 5ms}";
  EXPECT_EQ(shrinkText(kFlipped + hardware, {}).scenario.find("hardware"), nullptr);

  const YamlTree scenario = *read(kFlipped + hardware).document;
  std::set<std::string> simpler;
  for (const YamlTree& reduction : reductionsOf(scenario)) {
    const std::string text = print(reduction);
    const std::size_t begin = text.find("hardware");
    if (begin != std::string::npos)
      simpler.insert(text.substr(begin, text.find('\n', begin) - begin));
  }
  EXPECT_TRUE(simpler.contains("hardware: infiniband"));
  EXPECT_TRUE(simpler.contains("hardware: {base: roce, destroy_qp: 5ms}"));
}

TEST(Shrink, ItsTrialsDoNotCountAsCoverage) {
  Coverage coverage;
  const std::size_t paths = coverage.uncoveredPaths().size();
  const Scenario scenario = read(kFlipped + "\n  - {do: submit_fail, limit: 1}");
  const TrialOptions trial_options{
      .run_options = {.make_observer = std::bind_front(&Coverage::makeObserver, &coverage)}};
  EXPECT_GT(
      shrink(trial_options, *scenario.document, runSim(scenario, 1), [] { return true; }).trials,
      0);
  EXPECT_EQ(coverage.uncoveredPaths().size(), paths);
}

TEST(Shrink, MissesAnExpectationByJustAsMuch) {
  const ShrinkResult shrunk = shrinkText(
      "duration: 50ms\nnodes: {a: , b: }\nworkload: {from: a, to: b, size: 1}\n"
      "faults: [{do: delay, delay: 1us}, {do: kill, node: b, at: 25ms}]\nexpect: {completed: 5}",
      {});
  EXPECT_EQ(shrunk.run.violations.at(0).message, "completed is 3; expected 5");
}

TEST(Sweep, EachStepInjectsOneFaultUntilNoPointIsLeft) {
  const Scenario scenario = read(
      "duration: 30ms\nnodes: {a: , b: }\nworkload: {from: a, to: b, size: 1}\nexpect: {failed: "
      "9}");
  for (const std::string_view site : {"post_send", "task_submitted"}) {
    const std::vector<FaultSweep> all = sweepsOf(scenario);
    const auto sweep = std::ranges::find_if(
        all, [site](const FaultSweep& each) { return each.fault.children.at(2).text == site; });
    ASSERT_NE(sweep, all.end());
    std::set<std::string> traces;
    std::uint64_t points = 0;
    for (; points < 10; ++points) {
      const RunResult run = runSim(read(print(sweep->scenarioAt(scenario, 1, points + 1))), 1);
      EXPECT_TRUE(run.violations.empty());
      EXPECT_TRUE(traces.insert(run.trace_hash).second);
      if (run.faults.back().fired == 0) break;
      EXPECT_EQ(run.faults.back().fired, 1) << site;
    }
    // Each of the three writes is followed by the read that flushes it.
    EXPECT_EQ(points, site == "post_send" ? 6 : 3);
  }
}

}  // namespace
}  // namespace moonquake::explore
