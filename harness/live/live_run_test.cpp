// Tests of whole live runs.
#include "harness/live/live_run.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "harness/live/live_run_fixture.h"
#include "harness/netns/namespace_network.h"
#include "harness/process/posix_util.h"
#include "harness/scenario/load.h"

namespace moonquake::live {

// This is outside the unnamed namespace, so that a stack trace names it in every build.
[[gnu::noinline]] void plantedWait() {
  for (;;) sleep(1);
}

namespace {

using namespace std::chrono_literals;

constexpr std::string_view kSanitizer = MOONQUAKE_SANITIZER;

RunResult runWithBug(const Closure& bug, const Scenario& scenario = scenarioOf(""),
                     const LiveOptions& live = {}) {
  return runLive(scenario, 1, live, withBug(bug));
}

class BugScenarioTest : public LiveRunTest, public testing::WithParamInterface<std::string> {};

TEST_P(BugScenarioTest, PassesLive) {
  std::string name = GetParam();
  std::ranges::replace(name, '_', '-');
  const RunResult run =
      runLive(unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/bugs/" + name + ".yaml")), 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, BugScenarioTest,
                         testing::Values("failover_without_polling", "reply_outlives_node",
                                         "stale_segment_cache", "zero_qp_endpoint_leak"),
                         [](const auto& name) { return name.param; });

class SameHostScenarioTest : public BugScenarioTest {};

TEST_P(SameHostScenarioTest, Passes) {
  std::string name = GetParam();
  std::ranges::replace(name, '_', '-');
  const RunResult run = runLive(
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/faults/" + name + ".yaml")), 1);
  if (run.verdict == Verdict::kSkipped) GTEST_SKIP() << run.reason;
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, SameHostScenarioTest,
                         testing::Values("shm_dead_peer", "shm_restart", "shm_reregister",
                                         "shm_unregister", "shm_failover", "shm_fence",
                                         "file_replaced", "file_recall"),
                         [](const auto& name) { return name.param; });

class SoftGpuScenarioTest : public BugScenarioTest {};

TEST_P(SoftGpuScenarioTest, Passes) {
  std::string name = GetParam();
  std::ranges::replace(name, '_', '-');
  const std::string folder = name.starts_with("gpu-") && name != "gpu-direct" ? "bugs/" : "gpu/";
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/" + folder + name + ".yaml"));
  const RunResult run = runLive(scenario, 1, {.soft_gpu = true});
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, SoftGpuScenarioTest,
                         testing::Values("gpu_large_and_small_writes",
                                         "gpu_read_of_replaced_buffer", "gpu_direct", "staged_rdma",
                                         "staged_tcp", "ipc", "ipc_failover"),
                         [](const auto& name) { return name.param; });

TEST_F(LiveRunTest, SlotsOnAGpuAreChecked) {
  // RDMA must have time to connect and fail, on a busy machine too.
  const Scenario scenario = unwrap(harness::parseScenario(
      "nodes: {a: {}, b: {}}\nworkload: [{from: a, to: b, size: 4KiB, memory: cuda}]\n"
      "faults: [{do: wc_error, node: a}, {do: status_corrupt, node: a, as: completed}]",
      "test.yaml"));
  EXPECT_TRUE(outcomeContains(runLive(scenario, 1, {.soft_gpu = true}), "integrity: "));
  EXPECT_TRUE(outcomeContains(harness::runSim(scenario, 1), "integrity: "));
}

TEST_F(LiveRunTest, ANodeJoinsAfterTheStoreComesBackEmpty) {
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/bugs/store-restarts-empty.yaml"));
  const RunResult run = runLive(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_NE(reasonToSkip(scenario, {.launchers = {"ssh host"}}), "");
}

// Each expectation can be met only if the fault takes effect.
TEST_F(LiveRunTest, FaultsReachTheNodes) {
  for (const std::string extra_yaml : {
           "faults: [{do: kill, node: b, at: 35ms, for: 30ms}]\nexpect: {failed: '> 0'}",
           "faults: [{do: stop, node: b, at: 35ms, for: 30ms}]\nexpect: {failed: '> 0'}",
           "faults: [{do: submit_fail, node: a}]\nexpect: {bytes/rdma: 0}",
           "faults: [{do: partition, node: b, only: rdma}]\nexpect: {bytes/rdma: 0}",
           "faults: [{do: port_down, node: b}]\nexpect: {bytes/rdma: 0}",
           "faults: [{do: qp_teardown, node: a, peer: b}]\nexpect: {failed: 0}",
           "faults: [{do: conn_reset, at: 50ms}, {do: stray_client}]\nexpect: {failed: 0}",
           "faults: [{do: fence, node: b, at: 15ms}]\nexpect: {failed/fenced: '> 0'}",
           "faults: [{do: bit_flip, node: a}]\nviolations: [integrity]",
       }) {
    const RunResult run = runLive(scenarioOf(extra_yaml), 1);
    EXPECT_EQ(run.verdict, Verdict::kPass) << extra_yaml << "\n" << describeRun(run);
  }
}

TEST_F(LiveRunTest, RailsAndCeilingsHold) {
  for (const std::string hardware : {"nodes: {a: {rails: [0]}, b: {rails: [1]}}\nhardware: {base: "
                                     "roce-rails, arp_timeout: 10ms}",
                                     "nodes: {a: , b: }\nhardware: {max_qps: 0}",
                                     "nodes: {a: , b: }\nhardware: {locked_memory: 0}"}) {
    const RunResult run =
        runLive(unwrap(harness::parseScenario(
                    hardware + "\nduration: 100ms\nworkload: {from: a, to: b, size: 4KiB}\n"
                               "expect: {bytes/rdma: 0}",
                    "test.yaml")),
                1);
    EXPECT_EQ(run.verdict, Verdict::kPass) << hardware << "\n" << describeRun(run);
  }
}

TEST_F(LiveRunTest, ANodeHasTheHardwaresLimitOnDescriptors) {
  const RunResult run = runWithBug(
      [] {
        rlimit limit{};
        getrlimit(RLIMIT_NOFILE, &limit);
        if (limit.rlim_cur < 200 || limit.rlim_cur > 300) plantedAbort();
      },
      scenarioOf("hardware: {descriptors: 200}"));
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

// If the run's clock waited for the thread, the harness would take the node for hung.
TEST_F(LiveRunTest, AThreadThatAVerbsCallBlocksDoesNotStopTheClock) {
  const RunResult run = runLive(
      scenarioOf("faults: [{do: verbs_delay, node: b, call: destroy_qp, delay: 3s, limit: 1},"
                 "         {do: kill, node: a, when: task_submitted, nth: 2, for: 1ms}]",
                 "inflight: 1, rate: max"),
      1, {.hang_timeout = 2s});
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

// The only task is sent at 50 ms, and cannot end before the fault does.
TEST_F(LiveRunTest, AFaultIsInjectedBeforeItsEventsMessageIsDelivered) {
  for (const std::string fault : {"freeze", "partition", "hold"}) {
    const RunResult run = runLive(
        scenarioOf("transports: [tcp]\nfaults: [{when: task_submitted, node: b, for: 40ms, do: " +
                       fault + "}]",
                   "start: 50ms, stop: 51ms"),
        1);
    EXPECT_EQ(run.stats.completed, 1) << describeRun(run);
    EXPECT_GE(run.stats.stall_seconds, 0.04) << fault;
  }
}

TEST_F(LiveRunTest, WhetherAThingHappensIsEnforced) {
  const RunResult run =
      runLive(scenarioOf("faults: [{do: reregister, node: b, at: 15ms}]\n"
                         "expect: {failed: 0, failed/denied: '>= 5', qps: '< 1'}"),
              1);
  ASSERT_EQ(run.violations.size(), 3) << describeRun(run);
  EXPECT_TRUE(outcomeContains(run, "expect: failed is "));
  EXPECT_TRUE(outcomeContains(run, "expect: failed/denied is 0"));
  EXPECT_TRUE(outcomeContains(run, "expect: qps is "));
  EXPECT_TRUE(outcomeContains(runLive(scenarioOf("transports: [tcp]\nexpect: {qps: '>= 2'}"), 1),
                              "qps is 0"));
}

TEST_F(LiveRunTest, BoundsOnFailuresAreEnforced) {
  const std::string killed = "faults: [{do: kill, node: b, at: 15ms, for: 70ms}]\nexpect: ";
  const RunResult run =
      runLive(scenarioOf(killed +
                         "[{failed: <= 1, failed/peer_down: < 2}, {between: 10ms..90ms, failed: 0},"
                         " {between: 0..90ms, failed: 1}, {between: 0..50ms, failed/denied: '> 0'},"
                         " {between: 20ms..80ms, completed: '> 0'}, {failed: '>= 1000'}]"),
              1);
  EXPECT_EQ(run.violations.size(), 7) << describeRun(run);
  EXPECT_TRUE(run.not_judged.empty());
}

// The deadline is short, but no machine is fast enough to reach a frozen node.
TEST_F(LiveRunTest, ATimeoutThatAFaultCausedIsEnforcedOnASlowMachine) {
  const RunResult run =
      runWithBug([] { std::this_thread::sleep_for(30ms); },
                 scenarioOf("faults: [{do: freeze, node: b, at: 5ms}]\nexpect: {failed: 0}",
                            "timeout: 20ms, start: 10ms, stop: 30ms"));
  EXPECT_TRUE(outcomeContains(run, "expect: failed is 2"));
}

TEST_F(LiveRunTest, ATimeoutThatASlowMachineCausedIsNamedAsNotJudged) {
  const RunResult run = runWithBug(
      [] { std::this_thread::sleep_for(200ms); },
      scenarioOf("transports: [tcp]\nfaults: [{do: delay, delay: 5ms}]\nexpect: {failed: 0}",
                 "timeout: 100ms, start: 80ms, stop: 81ms"));
  EXPECT_TRUE(run.violations.empty()) << describeRun(run);
  EXPECT_EQ(run.not_judged, std::vector<std::string>{"failed"}) << describeRun(run);
}

TEST_F(LiveRunTest, AnOutageIsAStallAndCostsTrafficAtAnySpeed) {
  const RunResult run = runLive(
      scenarioOf(
          "faults: [{do: partition, node: b, for: 50ms}]\nexpect: {failed: 0, stall: <= 1ms}"),
      1);
  EXPECT_TRUE(outcomeContains(run, "could never be sent"));
  EXPECT_TRUE(outcomeContains(run, "expect: stall is "));
}

TEST_F(LiveRunTest, AFaultThatMetNoTrafficHasNotFired) {
  for (const std::string fault : {"partition, only: tcp", "kill, node: b", "port_down"}) {
    const RunResult run =
        runLive(scenarioOf("faults: [{at: 99ms, do: " + fault + "}]", "stop: 1ms"), 1);
    EXPECT_EQ(run.faults.at(0).fired, 0) << fault;
    EXPECT_EQ(run.verdict, Verdict::kInconclusive) << fault;
  }
}

TEST_F(LiveRunTest, AFaultsHitsOutlastTheNodeThatCountedThem) {
  for (const std::string end : {"kill", "stop", "freeze"}) {
    const RunResult run =
        runLive(scenarioOf("transports: [tcp]\nfaults: [{do: delay, delay: 1us, for: 60ms}, "
                           "{node: a, at: 50ms, for: 20ms, do: " +
                           end + "}]"),
                1);
    EXPECT_EQ(run.faults.at(0).fired, 1) << end;
  }
}

// The first rule comes and goes during the freeze, and the second outlasts it.
TEST_F(LiveRunTest, ANodeThatWasFrozenCatchesUpWithTheRules) {
  const RunResult run = runLive(scenarioOf("transports: [tcp]\nexpect: {failed: 0}\nfaults: ["
                                           "{do: freeze, node: a, at: 20ms, for: 30ms}, "
                                           "{do: partition, at: 25ms, for: 5ms}, "
                                           "{do: delay, delay: 1us, at: 35ms}]"),
                                1);
  EXPECT_TRUE(run.violations.empty()) << describeRun(run);
  EXPECT_EQ(run.faults.at(2).fired, 1) << describeRun(run);
}

TEST_F(LiveRunTest, AMissThatTheSimulatorHasTooIsAFailure) {
  for (const std::string extra_yaml :
       {"faults: [{do: loss, at: 15ms}]\nexpect: {stall: <= 50ms}",
        "faults: [{do: kill, node: b, at: 15ms}]\nexpect: {completed: '>= 9'}",
        "faults: [{do: port_down, node: b}]\nexpect: {bytes/tcp: 0}",
        "faults: [{do: submit_fail, node: a}]\nexpect: {failovers: 0}",
        "modes: live\nexpect: {between: 50ms..100ms, completed: '>= 100'}"}) {
    const RunResult run = runLive(scenarioOf(extra_yaml), 1);
    EXPECT_EQ(run.verdict, Verdict::kFail) << extra_yaml << "\n" << describeRun(run);
  }
}

// Only the simulator has that latency, so the live run misses an expectation that the simulator
// meets.
TEST_F(LiveRunTest, AMissThatTheSimulatorDoesNotConfirmIsNotJudged) {
  for (const std::string extra_yaml : {"network: {latency: 250ms}\nexpect: {stall: '>= 500ms'}",
                                       "expect: {modes: live, completed: '>= 100'}"}) {
    const RunResult run = runLive(scenarioOf(extra_yaml), 1);
    EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
    EXPECT_FALSE(run.not_judged.empty()) << extra_yaml;
  }
  EXPECT_TRUE(outcomeContains(runLive(scenarioOf("transports: [tcp]\nexpect: {bytes/rdma: 1}"), 1),
                              "bytes/rdma is 0"));
}

TEST_F(LiveRunTest, APairThatAFaultHeldUpUntilTheEndIsInconclusive) {
  const RunResult run =
      runLive(scenarioOf("transports: [tcp]\nfaults: [{do: hold, only: tcp}]"), 1);
  EXPECT_EQ(run.verdict, Verdict::kInconclusive) << describeRun(run);
  EXPECT_TRUE(outcomeContains(run, "until the faults had ended"));
}

TEST_F(LiveRunTest, ASlowNodeCostsTimeAndNoTick) {
  const RunResult run = runWithBug([] { std::this_thread::sleep_for(120ms); });
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_EQ(run.stats.completed, 10);
}

TEST_F(LiveRunTest, CarriesABatchLargerThanItsRpcSocketBuffer) {
  const RunResult run = runLive(scenarioOf("transports: [tcp]", "batch: 4000, stop: 1ms"), 1);
  EXPECT_EQ(run.stats.completed, 4000) << describeRun(run);
}

TEST_F(LiveRunTest, ACrashIsAViolationWithItsStack) {
  const RunResult run = runWithBug(plantedAbort);
  ASSERT_EQ(run.violations.size(), 1) << describeRun(run);
  EXPECT_TRUE(outcomeContains(run, "fail: \ncrash: at 0.0"));
  EXPECT_TRUE(outcomeContains(run, "a was lost: "));
  EXPECT_TRUE(outcomeContains(run, " moonquake::live::plantedAbort"));
  EXPECT_TRUE(outcomeContains(run, " moonquake::TransferEngine::submitTransfer"));
}

TEST_F(LiveRunTest, ADeathThatNoFaultCausedIsACrash) {
  EXPECT_TRUE(
      outcomeContains(runWithBug([] { std::raise(SIGKILL); }), "a was lost: the process died of"));
  EXPECT_TRUE(
      outcomeContains(runWithBug([] { std::raise(SIGTERM); }), "a was lost: the process died of"));
  EXPECT_TRUE(outcomeContains(runWithBug([] { _exit(0); }),
                              "a was lost: the process exited with status 0"));
}

// The node has started to print its crash report, and is too slow to finish before it is killed.
TEST_F(LiveRunTest, AKillDoesNotHideACrash) {
  const auto start_crash_report = [] { std::fputs("SIGSEGV in thread \"x\":\n", stderr); };
  const RunResult run =
      runWithBug(start_crash_report,
                 scenarioOf("faults: [{do: kill, node: a, when: task_submitted}]", "stop: 1ms"),
                 {.hang_timeout = 3s});
  EXPECT_TRUE(outcomeContains(run, "a was lost: SIGSEGV in thread"));
}

// The run's clock waits for the node, but the engine's deadline does not.
TEST_F(LiveRunTest, AStallDoesNotHideAMissedLongDeadline) {
  const RunResult run = runWithBug(
      [first = true]() mutable {
        if (std::exchange(first, false)) std::this_thread::sleep_for(5100ms);
      },
      scenarioOf("transports: [tcp]\nengine: {transfer_timeout: 5s}\nexpect: {failed: 0}\n"
                 "faults: [{do: hold, only: tcp}]",
                 "stop: 1ms"));
  EXPECT_TRUE(outcomeContains(run, "expect: failed is 1"));
}

TEST_F(LiveRunTest, AHangIsAViolationWithEveryThreadsStack) {
  const RunResult run = runWithBug(plantedWait, scenarioOf(""), {.hang_timeout = 3s});
  EXPECT_TRUE(outcomeContains(run, "a was lost: it hung"));
  EXPECT_TRUE(outcomeContains(run, "Stack of thread"));
}

TEST_F(LiveRunTest, ADescriptorThatIsLeftOpenIsALeak) {
  const RunResult run = runWithBug([] { open("/dev/null", O_RDONLY); });
  EXPECT_TRUE(outcomeContains(run, "fail: \nleak: "));
  EXPECT_TRUE(outcomeContains(run, "is still open: /dev/null"));
}

// These resources are freed when the process exits, so only their growth reveals them.
TEST_F(LiveRunTest, WhatPilesUpInANodeIsGrowth) {
  const Scenario scenario = unwrap(harness::parseScenario(
      "duration: 1s\nnodes: {a: , b: }\nworkload: [{from: a, to: b, size: 1, inflight: 100}]\n"
      "expect: {growth/memory: <= 1MiB, growth/fds: <= 20, growth/qps: <= 1}",
      "test.yaml"));
  const RunResult flat = runLive(scenario, 1);
  EXPECT_EQ(flat.verdict, Verdict::kPass) << describeRun(flat);

  std::vector<std::string> retained;
  const RunResult run = runWithBug(
      [&retained] {
        retained.emplace_back(100'000, 'x');
        open("/dev/null", O_RDONLY);
      },
      scenario);
  EXPECT_TRUE(outcomeContains(run, "expect: growth/memory is "));
  EXPECT_TRUE(outcomeContains(run, "expect: growth/fds is "));
  EXPECT_FALSE(outcomeContains(run, "growth/qps"));
}

TEST_F(LiveRunTest, ANodesThreadsSubmitAtOnce) {
  Scenario scenario = scenarioOf("transports: [tcp]", "inflight: 4, rate: max, stop: 1ms");
  scenario.nodes[0].threads = 4;
  // No submission returns until four are in progress, so a single thread would hang.
  std::atomic<int> begun = 0;
  const auto barrier = [&begun] {
    for (++begun; begun < 4;) std::this_thread::sleep_for(1ms);
  };
  const RunResult run = runWithBug(barrier, scenario);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_GE(run.stats.completed, 4);
}

TEST_F(LiveRunTest, AFullQueueWithThreadsMakesTheRunInconclusive) {
  Scenario scenario = scenarioOf(
      "engine: {max_pending_tasks: 2}\nfaults: [{do: freeze, node: b, at: 5ms}]", "inflight: 10");
  scenario.nodes[0].threads = 2;
  EXPECT_TRUE(outcomeContains(runLive(scenario, 1),
                              "inconclusive: a full queue refused one of a's threads"));
}

TEST_F(LiveRunTest, ManyThreadsKeepThePromises) {
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/stress/many-threads.yaml"));
  const RunResult run = runLive(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

TEST_F(LiveRunTest, ASanitizersReportIsAViolation) {
  if (kSanitizer == "asan") {
    const RunResult run = runWithBug([] { static_cast<void>(*new volatile int(1)); });
    EXPECT_TRUE(outcomeContains(run, "as a exited, AddressSanitizer: "));
  } else if (kSanitizer == "tsan") {
    const RunResult run = runWithBug([] {
      int shared = 0;
      const std::jthread one([&shared] { ++shared; });
      const std::jthread other([&shared] { ++shared; });
    });
    EXPECT_TRUE(outcomeContains(run, "a was lost: ThreadSanitizer: data race"));
  } else {
    GTEST_SKIP() << "this build has no sanitizer";
  }
}

TEST_F(LiveRunTest, InNamespacesAPartitionIsTheKernels) {
  if (const std::string why = netns::whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
  const RunResult run = runLive(
      scenarioOf("transports: [tcp]\nfaults: [{do: partition, node: b, at: 45ms, for: 40ms}]"), 1,
      {.netns = true});
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_GT(run.faults.at(0).hits, 0);
  EXPECT_GE(run.stats.stall_seconds, 0.03);

  const Scenario by_rdma = scenarioOf("faults: [{do: partition, only: tcp, at: 1ms, for: 1ms}]");
  EXPECT_TRUE(
      outcomeContains(runLive(by_rdma, 1, {.netns = true}), "never fired: it met no traffic"));
}

TEST_F(LiveRunTest, NodesOffLoopbackShareAFreshTokenThatNothingShows) {
  if (const std::string why = netns::whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
  // Each node prints its token backwards, so that the search for the token itself does not find it.
  struct TokenPrintingTransport : FaultProxyTransport {
    using FaultProxyTransport::FaultProxyTransport;
    Status install(std::string& name, std::shared_ptr<ControlService> control,
                   std::shared_ptr<Topology> topology, std::shared_ptr<Config> config) override {
      auto values = config->values();
      const std::string& token = values["auth_token"];
      std::cerr << "<" + std::string(token.rbegin(), token.rend()) + ">\n";
      return FaultProxyTransport::install(name, control, topology, config);
    }
  };
  const auto token_with = [](const std::string& settings) {
    std::string log;
    harness::RunOptions options;
    options.log_level = LogLevel::kDebug;
    options.on_log = [&log](std::string_view line) { log += line; };
    options.wrap_transport = [](auto inner) {
      return std::make_shared<TokenPrintingTransport>(std::move(inner));
    };
    const RunResult run =
        runLive(scenarioOf("transports: [tcp]\nengine: " + settings), 1, {.netns = true}, options);
    EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
    const std::size_t begin = run.output.find('<') + 1;
    std::string token = run.output.substr(begin, run.output.find('>') - begin);
    std::ranges::reverse(token);
    EXPECT_TRUE(token.empty() || (log + describeRun(run)).find(token) == std::string::npos);
    return token;
  };
  const std::string first = token_with("{}");
  EXPECT_GE(first.size(), 32);
  EXPECT_NE(token_with("{}"), first);
  EXPECT_GE(token_with("{auth_token: known}").size(), 32);
  EXPECT_EQ(token_with("{allow_unauthenticated: true}"), "");
}

TEST_F(LiveRunTest, WhatRealDevicesCannotRunIsSkipped) {
  const char* const cases[][2] = {
      {"faults: [{do: port_down}]", "it breaks the device itself"},
      {"faults: [{do: delay, delay: 1ms}]", "it acts on the device's wire"},
      {"faults: [{do: wc_error, node: a, peer: b}]", "look alike"},
      {"faults: [{do: hold, only: completions}, {do: hold, only: tcp}, {do: wc_error}]",
       "a's machine has no RDMA device \"absent0\""},
  };
  for (const auto& [extra_yaml, expected] : cases) {
    const RunResult run = runLive(scenarioOf(extra_yaml), 1, {.devices = {"absent0"}});
    EXPECT_EQ(run.verdict, Verdict::kSkipped) << extra_yaml;
    EXPECT_TRUE(outcomeContains(run, expected));
  }
  Scenario wide = scenarioOf("");
  wide.nodes[1].nics = 2;
  EXPECT_EQ(reasonToSkip(wide, {.devices = {"absent0"}}), "b has 2 NICs, and --device names 1");
}

TEST_F(LiveRunTest, ALauncherThatFailsMakesTheRunInconclusive) {
  const char* const cases[][2] = {
      {"sh -c 'echo no route >&2'", "ended without starting a node; it printed: no route"},
      {R"(sh -c 'echo "motd\nthis is the agent of older"; cat')", "started \"older\", and this is"},
      {R"(sh -c 'echo "\nthis is the agent of this"')", "ended during the run"},
  };
  for (const auto& [launcher, expected] : cases) {
    const RunResult run = runLive(scenarioOf(""), 1, {.launchers = {launcher}, .build = "this"});
    EXPECT_EQ(run.verdict, Verdict::kInconclusive) << launcher;
    EXPECT_TRUE(outcomeContains(run, expected));
  }
}

}  // namespace
}  // namespace moonquake::live
