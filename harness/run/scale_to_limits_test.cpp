#include "harness/run/scale_to_limits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "harness/run/run.h"
#include "harness/scenario/load.h"

namespace moonquake::harness {
namespace {

using namespace std::chrono_literals;

/// The scenario is written for a deadline of 20 ms, and its engines have one of 10 s.
Scenario scaledToTenSeconds(const std::string& faults, const std::string& rate = "100/s") {
  Scenario scenario = parseScenario(
                          "duration: 300ms\nnodes: {a: {}, b: {}}\ntransports: [rdma]\n"
                          "engine: {transfer_timeout: 20ms}\n"
                          "workload: [{from: a, to: b, size: 64KiB, rate: " +
                              rate + "}]\nfaults: " + faults,
                          "test.yaml")
                          .scenario.value();
  for (NodeSpec& node : scenario.nodes) node.capabilities.limits.deadline = 10s;
  scaleToLimits(scenario);
  return scenario;
}

TEST(ScaleToLimits, AFaultThatOutlastsTheScenariosDeadlineOutlastsTheEngines) {
  const Scenario scenario = scaledToTenSeconds(
      "[{do: partition, at: 55ms, for: 50ms}, {do: qp_teardown, node: a, at: 200ms}]");
  EXPECT_EQ(scenario.duration, 10s + 300ms);
  EXPECT_EQ(scenario.faults[0].at->low, 55ms);
  EXPECT_EQ(scenario.faults[1].at->low, 10s + 200ms);

  const reports::RunResult run = runSim(scenario, 1);
  EXPECT_EQ(run.verdict, reports::Verdict::kPass) << run.reason;
  // Only the two tasks from before the pause wait out the engine's deadline. No task is added.
  EXPECT_EQ(run.stats.failed, 2U);
  EXPECT_LE(run.stats.submitted, 32U);
}

TEST(ScaleToLimits, AScenarioCanDoWithoutPausesAndStillGetsTheEnginesDeadline) {
  const Scenario scenario =
      scaledToTenSeconds("[{do: partition, at: 55ms, for: 50ms}]\npauses: false");
  EXPECT_EQ(scenario.duration, 300ms);
  EXPECT_EQ(scenario.nodes[0].engine.at("transfer_timeout"), "10s");
}

TEST(ScaleToLimits, AFlowAtFullRateGoesOnAfterThePause) {
  const reports::RunResult run =
      runSim(scaledToTenSeconds("[{do: partition, at: 0ms, for: 299ms}]", "max"), 1);
  EXPECT_GT(run.stats.failed, 0U);
  EXPECT_EQ(run.violations.size(), 0U);
  EXPECT_GT(run.stats.submitted, run.stats.failed + 1);
}

TEST(ScaleToLimits, AShorterFaultOrOneThatLetsTrafficPassAddsNoPause) {
  EXPECT_THAT(scaledToTenSeconds("[{do: partition, at: 55ms, for: 15ms}]").pauses,
              testing::IsEmpty());
  EXPECT_THAT(scaledToTenSeconds("[{do: delay, delay: 1ms}]").pauses, testing::IsEmpty());
}

TEST(ScaleToLimits, FaultsThatOverlapShareAPause) {
  const std::string first = "[{do: partition, at: 50ms, for: 100ms}, ";
  EXPECT_EQ(scaledToTenSeconds(first + "{do: hold, at: 60ms, for: 50ms}]").pauses.size(), 1U);
  EXPECT_EQ(scaledToTenSeconds(first + "{do: hold, at: 200ms, for: 50ms}]").pauses.size(), 2U);
}

/// Returns the moments of the pauses, as the scenario was written.
std::vector<Duration> recoveryPauses(const std::string& text) {
  Scenario scenario =
      parseScenario("duration: 300ms\nnodes: {a: {}, b: {}}\nworkload: [{from: a, to: b}]\n" + text,
                    "test.yaml")
          .scenario.value();
  scenario.nodes[1].capabilities.limits.recovery = 30s;
  scaleToLimits(scenario);
  std::vector<Duration> moments;
  for (const auto [begin, end] : scenario.pauses) {
    EXPECT_EQ(end - begin, 30s);
    moments.push_back(begin - std::ssize(moments) * 30s);
  }
  return moments;
}

TEST(ScaleToLimits, AnEngineGetsItsTimeToRecoverBeforeTrafficTestsThat) {
  using testing::ElementsAre;
  const std::string blip = "faults: [{do: port_down, node: a, at: 50ms, for: 50ms";
  EXPECT_THAT(recoveryPauses(blip + "}]"), ElementsAre(200ms));
  EXPECT_THAT(recoveryPauses(blip + ", every: 100ms, times: 2}]"), ElementsAre(250ms));
  EXPECT_THAT(recoveryPauses(blip + ", every: 100ms}]"), ElementsAre());
  EXPECT_THAT(recoveryPauses(blip + "}, {do: delay, delay: 1ms}]"), ElementsAre());

  const std::string teardowns =
      "faults: [{do: qp_teardown, node: a, at: 50ms}, {do: qp_teardown, node: a, at: 200ms}]\n";
  EXPECT_THAT(recoveryPauses(teardowns), ElementsAre());
  EXPECT_THAT(recoveryPauses(teardowns + "expect: {between: 70ms..90ms, failed: 0}"),
              ElementsAre(60ms));
}

}  // namespace
}  // namespace moonquake::harness
