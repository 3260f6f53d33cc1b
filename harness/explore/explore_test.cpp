// Drawing, steering, sweeping and shrinking. Bugs are planted in a transport.
#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "harness/explore/coverage.h"
#include "harness/explore/generator.h"
#include "harness/explore/reductions.h"
#include "harness/explore/shrink.h"
#include "harness/explore/sweep.h"

namespace moonquake::explore {
namespace {

using harness::runSim;
using harness::Scenario;
using reports::Verdict;
using Result = reports::Run;

Scenario read(const std::string& text) { return scenarioOf(text, {}); }

/// Once a task has been stopped, it sends only half of each request.
struct LosesCount : FaultProxyTransport {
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

Shrunk shrunkFrom(const std::string& text, const Bench& bench) {
  const Scenario scenario = read(text);
  return shrink(bench, *scenario.document, runSim(scenario, scenario.seed, bench.options),
                [] { return true; });
}

TEST(Draw, EveryScenarioIsValidAndFairAndAllActionsTurnUp) {
  std::set<std::string_view> actions;
  std::set<std::string> texts;
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    const Scenario scenario = read(*texts.insert(print(drawScenario(seed))).first);
    EXPECT_EQ(scenario.seed, seed);
    EXPECT_TRUE(insideFaultModel(scenario)) << seed;
    for (const harness::Fault& fault : scenario.faults) actions.insert(fault.action->name);
  }
  EXPECT_EQ(actions.size(), harness::actionSpecs().size());
  EXPECT_TRUE(texts.contains(print(drawScenario(7))));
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

TEST(Reach, CountsWhatRunsReachAndSteersAwayFromIt) {
  Reach reach;
  const std::size_t paths = reach.pathsNeverReached().size();
  const harness::RunOptions options{.make_witness = std::bind_front(&Reach::witness, &reach)};
  runSim(read("duration: 50ms\nnodes: {a: , b: }\nworkload: {from: a, to: b}\n"
              "faults: {do: submit_fail, at: 15ms, when: task_submitted, for: 15ms}"),
         1, options);
  EXPECT_EQ(reach.pathsNeverReached().size(), paths - 1);
  EXPECT_EQ(std::ranges::count(reach.pathsNeverReached(), "a task leaves RDMA, which refused it"),
            0);
  EXPECT_GT(reach.pairsReached(), 0);
  EXPECT_LT(reach.pairsReached(), eventTypes().size());

  std::set<std::uint64_t> chosen;
  for (int i = 0; i < 20; ++i) chosen.insert(reach.choose(100, 8));
  EXPECT_GT(chosen.size(), 3);
}

TEST(Trials, ARunThatDependsOnItsProcessIsCaught) {
  const Scenario scenario = read("duration: 20ms\nnodes: {a: , b: }\nworkload: {from: a, to: b}");
  EXPECT_EQ(runTwice(scenario, {}).verdict, Verdict::kPass);
  int made = 0;
  const auto refuse_later = [&made](std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(
        std::move(inner), FaultPolicy{.submit_fail_rate = ++made == 5 ? 1.0 : 0.0});
  };
  EXPECT_EQ(runTwice(scenario, {.wrap_transport = refuse_later}).violations.at(0).promise,
            kDeterminism);
}

TEST(Trials, ThoseThatEndedBehindASlowOneOutliveAStop) {
  std::vector<std::uint64_t> told;
  harness::Arena shared(sizeof(int), harness::Arena::kShared);
  const std::atomic_ref last_begun(*reinterpret_cast<int*>(shared.memory().data()));
  // The first and the last never end, and the last begins only when the others have.
  const auto trial = [&](std::uint64_t index, const harness::RunOptions&) {
    if (index == 3) last_begun = 1;
    if (index == 0 || index == 3) pause();
    return Result{.verdict = Verdict::kFail};
  };
  runTrials({.isolation = {.jobs = 2}}, 4, trial, [&](std::uint64_t index, Result* run) {
    if (run != nullptr) told.push_back(index);
    return last_begun == 0;
  });
  EXPECT_EQ(told, (std::vector<std::uint64_t>{1, 2}));
}

TEST(Cuts, AlwaysComeToAnEnd) {
  for (std::uint64_t seed = 1; seed <= 3; ++seed) {
    Draft scenario = drawScenario(seed);
    std::set<std::string> seen;
    for (auto cuts = cutsOf(scenario); !cuts.empty(); cuts = cutsOf(scenario)) {
      scenario = cuts[seed * seen.size() % cuts.size()];
      ASSERT_TRUE(seen.insert(print(scenario)).second) << print(scenario);
    }
  }
}

TEST(Shrink, KeepsOnlyWhatTheBugNeeds) {
  Bench bench;
  bench.options.wrap_transport = [](auto inner) {
    return std::make_shared<LosesCount>(std::move(inner));
  };
  const Shrunk shrunk = shrunkFrom(R"(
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
                                   bench);
  const Scenario small = read(print(shrunk.scenario));
  EXPECT_TRUE(shrunk.finished);
  ASSERT_EQ(small.faults.size(), 1) << print(shrunk.scenario);
  EXPECT_EQ(small.faults[0].action->name, "cancel");
  EXPECT_FALSE(small.faults[0].every);
  EXPECT_EQ(small.nodes.size(), 2);
  EXPECT_EQ(small.flows.size(), 1);
  EXPECT_LT(small.duration, std::chrono::milliseconds(50));
  EXPECT_EQ(runSim(small, small.seed, bench.options).violations, shrunk.run.violations);
}

const std::string kFlipped =
    "nodes: {a: , b: }\nworkload: {from: a, to: b, size: 1, rate: 5/s}\n"
    "faults:\n  - {do: bit_flip}";

TEST(Shrink, LowersADurationThatWasLeftToItsDefault) {
  EXPECT_LT(read(print(shrunkFrom(kFlipped, {}).scenario)).duration, std::chrono::milliseconds(1));
}

TEST(Shrink, ItsTrialsDoNotCountAsReached) {
  Reach reach;
  const std::size_t paths = reach.pathsNeverReached().size();
  const Scenario scenario = read(kFlipped + "\n  - {do: submit_fail, limit: 1}");
  const Bench bench{.options = {.make_witness = std::bind_front(&Reach::witness, &reach)}};
  EXPECT_GT(shrink(bench, *scenario.document, runSim(scenario, 1), [] { return true; }).trials, 0);
  EXPECT_EQ(reach.pathsNeverReached().size(), paths);
}

TEST(Shrink, MissesAnExpectationByJustAsMuch) {
  const Shrunk shrunk = shrunkFrom(
      "duration: 50ms\nnodes: {a: , b: }\nworkload: {from: a, to: b, size: 1}\n"
      "faults: [{do: delay, delay: 1us}, {do: kill, node: b, at: 25ms}]\nexpect: {completed: 5}",
      {});
  EXPECT_EQ(shrunk.run.violations.at(0).message, "completed is 3; expected 5");
}

TEST(Sweep, EachStepOfASeriesStrikesOnceUntilItRunsOut) {
  const Scenario scenario = read(
      "duration: 30ms\nnodes: {a: , b: }\nworkload: {from: a, to: b, size: 1}\nexpect: {failed: "
      "9}");
  for (const std::string_view place : {"post_send", "task_submitted"}) {
    const std::vector<Series> all = seriesOf(scenario);
    const auto series = std::ranges::find_if(
        all, [place](const Series& each) { return each.fault.children.at(2).text == place; });
    ASSERT_NE(series, all.end());
    std::set<std::string> traces;
    for (std::uint64_t nth = 1; nth <= 4; ++nth) {
      const Result run = runSim(read(print(series->at(scenario, 1, nth))), 1);
      EXPECT_EQ(run.faults.back().fired, nth <= 3 ? 1 : 0) << place << nth;
      EXPECT_TRUE(run.violations.empty());
      EXPECT_TRUE(traces.insert(run.trace_hash).second);
    }
  }
}

}  // namespace
}  // namespace moonquake::explore
