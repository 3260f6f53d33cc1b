// Whole live runs. Bugs are planted in a transport, which each forked node inherits.
#include "harness/live/live_run.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "harness/netns/namespace_network.h"
#include "harness/process/folder.h"
#include "harness/scenario/load.h"

namespace moonquake::live {

// Outside the unnamed namespace, so that a stack names them in every build.
[[gnu::noinline]] void plantedAbort() { std::abort(); }
[[gnu::noinline]] void plantedWait() {
  for (;;) sleep(1);
}

namespace {

using namespace std::chrono_literals;
using harness::Scenario;
using reports::Verdict;
using Result = reports::Run;

constexpr std::string_view kSanitizer = MOONQUAKE_SANITIZER;

Scenario unwrap(const harness::Loaded& loaded) {
  if (!loaded.scenario) throw std::invalid_argument(loaded.errors.front());
  return *loaded.scenario;
}

/// Ten ticks from a to b, none of which is dropped, unless `flow` says otherwise.
Scenario scenarioOf(const std::string& rest, const std::string& flow = "inflight: 10") {
  return unwrap(harness::parseScenario(
      "duration: 100ms\nnodes: {a: {}, b: {}}\nworkload: [{from: a, to: b, size: 4KiB, " + flow +
          "}]\n" + rest,
      "test.yaml"));
}

std::string outcomeOf(const Result& run) {
  std::string text = std::string(toString(run.verdict)) + ": " + run.reason;
  for (const auto& [promise, message] : run.violations) {
    text.append("\n").append(promise).append(": ").append(message);
  }
  for (const std::string& event : run.events) text.append("\n").append(event);
  return text + "\n" + run.output;
}

testing::AssertionResult says(const Result& run, std::string_view words) {
  if (outcomeOf(run).find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << words << "\" in:\n" << outcomeOf(run);
}

/// A run in which a's engine does `deed` at each submission.
Result runPlanted(const Closure& deed, const Scenario& scenario = scenarioOf(""),
                  const LiveOptions& live = {}) {
  struct Planted : FaultProxyTransport {
    Planted(std::shared_ptr<Transport> inner, Closure its_deed)
        : FaultProxyTransport(std::move(inner)), deed(std::move(its_deed)) {}
    Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
      deed();
      return FaultProxyTransport::submitTransferTasks(batch, requests);
    }
    Closure deed;
  };
  harness::RunOptions options;
  options.wrap_transport = [&deed](std::shared_ptr<Transport> inner) {
    return std::make_shared<Planted>(std::move(inner), deed);
  };
  return runLive(scenario, 1, live, options);
}

/// However a run ends, it leaves no process and no descriptor.
class Live : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
    EXPECT_EQ(harness::numbersIn("/proc/self/fd"), descriptors_);
  }

 private:
  std::vector<int> descriptors_ = harness::numbersIn("/proc/self/fd");
};

class Founding : public Live, public testing::WithParamInterface<std::string> {};

TEST_P(Founding, PassesLive) {
  std::string name = GetParam();
  std::ranges::replace(name, '_', '-');
  const Result run =
      runLive(unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/bugs/" + name + ".yaml")), 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, Founding,
                         testing::Values("failover_without_polling", "reply_outlives_node",
                                         "stale_segment_cache", "zero_qp_endpoint_leak"),
                         [](const auto& name) { return name.param; });

class OnOneHost : public Founding {};

TEST_P(OnOneHost, Passes) {
  std::string name = GetParam();
  std::ranges::replace(name, '_', '-');
  const Result run = runLive(
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/faults/" + name + ".yaml")), 1);
  if (run.verdict == Verdict::kSkipped) GTEST_SKIP() << run.reason;
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, OnOneHost,
                         testing::Values("shm_dead_peer", "shm_restart", "shm_reregister",
                                         "shm_unregister", "shm_failover", "shm_fence",
                                         "file_replaced", "file_recall"),
                         [](const auto& name) { return name.param; });

class OnSoftGpu : public Founding {};

TEST_P(OnSoftGpu, Passes) {
  std::string name = GetParam();
  std::ranges::replace(name, '_', '-');
  const std::string folder = name.starts_with("gpu-") && name != "gpu-direct" ? "bugs/" : "gpu/";
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/" + folder + name + ".yaml"));
  const Result run = runLive(scenario, 1, {.soft_gpu = true});
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, OnSoftGpu,
                         testing::Values("gpu_large_and_small_writes",
                                         "gpu_read_of_replaced_buffer", "gpu_direct", "staged_rdma",
                                         "staged_tcp", "ipc", "ipc_failover"),
                         [](const auto& name) { return name.param; });

TEST_F(Live, SlotsOnAGpuAreChecked) {
  const Scenario lie =
      scenarioOf("faults: [{do: wc_error, node: a}, {do: status_corrupt, node: a, as: completed}]",
                 "memory: cuda");
  EXPECT_TRUE(says(runLive(lie, 1, {.soft_gpu = true}), "integrity: "));
  EXPECT_TRUE(says(harness::runSim(lie, 1), "integrity: "));
}

TEST_F(Live, ANodeJoinsAfterTheStoreComesBackEmpty) {
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/bugs/store-restarts-empty.yaml"));
  const Result run = runLive(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
  EXPECT_NE(reasonToSkip(scenario, {.netns = true}), "");
}

// Each expectation is one that only the fault can bring about.
TEST_F(Live, FaultsReachTheNodes) {
  for (const std::string rest : {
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
    const Result run = runLive(scenarioOf(rest), 1);
    EXPECT_EQ(run.verdict, Verdict::kPass) << rest << "\n" << outcomeOf(run);
  }
}

// The one task is sent at 50 ms, and cannot end before the fault does.
TEST_F(Live, AFaultStrikesBeforeItsEventsMessageIsDelivered) {
  for (const std::string fault : {"freeze", "partition", "hold"}) {
    const Result run = runLive(
        scenarioOf("transports: [tcp]\nfaults: [{when: task_submitted, node: b, for: 40ms, do: " +
                       fault + "}]",
                   "start: 50ms, stop: 51ms"),
        1);
    EXPECT_EQ(run.stats.completed, 1) << outcomeOf(run);
    EXPECT_GE(run.stats.stall_seconds, 0.04) << fault;
  }
}

TEST_F(Live, WhetherAThingHappensIsEnforced) {
  const Result run = runLive(scenarioOf("faults: [{do: reregister, node: b, at: 15ms}]\n"
                                        "expect: {failed: 0, failed/denied: '>= 5', qps: '< 1'}"),
                             1);
  ASSERT_EQ(run.violations.size(), 3) << outcomeOf(run);
  EXPECT_TRUE(says(run, "expect: failed is "));
  EXPECT_TRUE(says(run, "expect: failed/denied is 0"));
  EXPECT_TRUE(says(run, "expect: qps is "));
  EXPECT_TRUE(says(runLive(scenarioOf("transports: [tcp]\nexpect: {qps: '>= 2'}"), 1), "qps is 0"));
}

TEST_F(Live, BoundsOnFailuresAreEnforced) {
  const std::string killed = "faults: [{do: kill, node: b, at: 15ms, for: 70ms}]\nexpect: ";
  const Result run =
      runLive(scenarioOf(killed +
                         "[{failed: <= 1, failed/peer_down: < 2}, {between: 10ms..90ms, failed: 0},"
                         " {between: 0..90ms, failed: 1}, {between: 0..50ms, failed/denied: '> 0'},"
                         " {between: 20ms..80ms, completed: '> 0'}, {failed: '>= 1000'}]"),
              1);
  EXPECT_EQ(run.violations.size(), 7) << outcomeOf(run);
  EXPECT_TRUE(run.not_judged.empty());
}

// The deadline is short, but no machine is fast enough to reach a node that is frozen.
TEST_F(Live, ATimeoutThatAFaultCausedIsEnforcedOnASlowMachine) {
  const Result run =
      runPlanted([] { std::this_thread::sleep_for(30ms); },
                 scenarioOf("faults: [{do: freeze, node: b, at: 5ms}]\nexpect: {failed: 0}",
                            "timeout: 20ms, start: 10ms, stop: 30ms"));
  EXPECT_TRUE(says(run, "expect: failed is 2"));
}

TEST_F(Live, ATimeoutThatASlowMachineCausedIsNamedAsNotJudged) {
  const Result run = runPlanted(
      [] { std::this_thread::sleep_for(200ms); },
      scenarioOf("transports: [tcp]\nfaults: [{do: delay, delay: 5ms}]\nexpect: {failed: 0}",
                 "timeout: 100ms, start: 80ms, stop: 81ms"));
  EXPECT_TRUE(run.violations.empty()) << outcomeOf(run);
  EXPECT_EQ(run.not_judged, std::vector<std::string>{"failed"}) << outcomeOf(run);
}

TEST_F(Live, AnOutageIsAStallAndCostsTrafficAtAnySpeed) {
  const Result run = runLive(
      scenarioOf(
          "faults: [{do: partition, node: b, for: 50ms}]\nexpect: {failed: 0, stall: <= 1ms}"),
      1);
  EXPECT_TRUE(says(run, "could never be sent"));
  EXPECT_TRUE(says(run, "expect: stall is "));
}

TEST_F(Live, AFaultThatMetNoTrafficHasNotFired) {
  for (const std::string fault : {"partition, only: tcp", "kill, node: b", "port_down"}) {
    const Result run =
        runLive(scenarioOf("faults: [{at: 99ms, do: " + fault + "}]", "stop: 1ms"), 1);
    EXPECT_EQ(run.faults.at(0).fired, 0) << fault;
    EXPECT_EQ(run.verdict, Verdict::kInconclusive) << fault;
  }
}

TEST_F(Live, AFaultsHitsOutlastTheNodeThatCountedThem) {
  for (const std::string end : {"kill", "stop", "freeze"}) {
    const Result run =
        runLive(scenarioOf("transports: [tcp]\nfaults: [{do: delay, delay: 1us, for: 60ms}, "
                           "{node: a, at: 50ms, for: 20ms, do: " +
                           end + "}]"),
                1);
    EXPECT_EQ(run.faults.at(0).fired, 1) << end;
  }
}

TEST_F(Live, AMissThatTheSimulatorHasTooIsAFailure) {
  for (const std::string rest :
       {"faults: [{do: loss, at: 15ms}]\nexpect: {stall: <= 50ms}",
        "faults: [{do: kill, node: b, at: 15ms}]\nexpect: {completed: '>= 9'}",
        "faults: [{do: port_down, node: b}]\nexpect: {bytes/tcp: 0}",
        "faults: [{do: submit_fail, node: a}]\nexpect: {failovers: 0}",
        "modes: live\nexpect: {between: 50ms..100ms, completed: '>= 100'}"}) {
    const Result run = runLive(scenarioOf(rest), 1);
    EXPECT_EQ(run.verdict, Verdict::kFail) << rest << "\n" << outcomeOf(run);
  }
}

// Only the simulator has that latency, so the live run misses what the simulator meets.
TEST_F(Live, AMissThatTheSimulatorDoesNotConfirmIsNotJudged) {
  for (const std::string rest : {"network: {latency: 250ms}\nexpect: {stall: '>= 500ms'}",
                                 "expect: {modes: live, completed: '>= 100'}"}) {
    const Result run = runLive(scenarioOf(rest), 1);
    EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
    EXPECT_FALSE(run.not_judged.empty()) << rest;
  }
  EXPECT_TRUE(says(runLive(scenarioOf("transports: [tcp]\nexpect: {bytes/rdma: 1}"), 1),
                   "bytes/rdma is 0"));
}

TEST_F(Live, APairThatAFaultHeldUpUntilTheEndIsInconclusive) {
  const Result run = runLive(scenarioOf("transports: [tcp]\nfaults: [{do: hold, only: tcp}]"), 1);
  EXPECT_EQ(run.verdict, Verdict::kInconclusive) << outcomeOf(run);
  EXPECT_TRUE(says(run, "until the faults had ended"));
}

TEST_F(Live, ASlowNodeCostsTimeAndNoTick) {
  const Result run = runPlanted([] { std::this_thread::sleep_for(120ms); });
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
  EXPECT_EQ(run.stats.completed, 10);
}

TEST_F(Live, CarriesABatchLargerThanItsChannel) {
  const Result run = runLive(scenarioOf("transports: [tcp]", "batch: 4000, stop: 1ms"), 1);
  EXPECT_EQ(run.stats.completed, 4000) << outcomeOf(run);
}

TEST_F(Live, ACrashIsAViolationWithItsStack) {
  const Result run = runPlanted(plantedAbort);
  ASSERT_EQ(run.violations.size(), 1) << outcomeOf(run);
  EXPECT_TRUE(says(run, "fail: \ncrash: at 0.0"));
  EXPECT_TRUE(says(run, "a was lost: "));
  EXPECT_TRUE(says(run, " moonquake::live::plantedAbort"));
  EXPECT_TRUE(says(run, " moonquake::TransferEngine::submitTransfer"));
}

TEST_F(Live, ADeathThatNoFaultCausedIsACrash) {
  EXPECT_TRUE(says(runPlanted([] { std::raise(SIGKILL); }), "a was lost: the process died of"));
  EXPECT_TRUE(says(runPlanted([] { std::raise(SIGTERM); }), "a was lost: the process died of"));
  EXPECT_TRUE(says(runPlanted([] { _exit(0); }), "a was lost: the process exited with status 0"));
}

// The node has begun to report its crash, and is too slow to end it before it is killed.
TEST_F(Live, AKillDoesNotHideACrash) {
  const auto begin_to_die = [] { std::fputs("SIGSEGV in thread \"x\":\n", stderr); };
  const Result run = runPlanted(
      begin_to_die, scenarioOf("faults: [{do: kill, node: a, when: task_submitted}]", "stop: 1ms"),
      {.patience = 3s});
  EXPECT_TRUE(says(run, "a was lost: SIGSEGV in thread"));
}

// The run's clock waits for the node, and the engine's deadline does not.
TEST_F(Live, AStallDoesNotExcuseALongDeadline) {
  const Result run = runPlanted(
      [first = true]() mutable {
        if (std::exchange(first, false)) std::this_thread::sleep_for(5100ms);
      },
      scenarioOf("transports: [tcp]\nengine: {transfer_timeout: 5s}\nexpect: {failed: 0}\n"
                 "faults: [{do: hold, only: tcp}]",
                 "stop: 1ms"));
  EXPECT_TRUE(says(run, "expect: failed is 1"));
}

TEST_F(Live, AHangIsAViolationWithEveryThreadsStack) {
  const Result run = runPlanted(plantedWait, scenarioOf(""), {.patience = 3s});
  EXPECT_TRUE(says(run, "a was lost: it hung"));
  EXPECT_TRUE(says(run, "Stack of thread"));
}

TEST_F(Live, ADescriptorThatIsLeftOpenIsALeak) {
  const Result run = runPlanted([] { open("/dev/null", O_RDONLY); });
  EXPECT_TRUE(says(run, "fail: \nleak: "));
  EXPECT_TRUE(says(run, "is still open: /dev/null"));
}

// These are freed as the process exits, so only their growth shows.
TEST_F(Live, WhatPilesUpInANodeIsGrowth) {
  const Scenario scenario = unwrap(harness::parseScenario(
      "duration: 1s\nnodes: {a: , b: }\nworkload: [{from: a, to: b, size: 1, inflight: 100}]\n"
      "expect: {growth/memory: <= 1MiB, growth/fds: <= 20, growth/qps: <= 1}",
      "test.yaml"));
  const Result flat = runLive(scenario, 1);
  EXPECT_EQ(flat.verdict, Verdict::kPass) << outcomeOf(flat);

  std::vector<std::string> hoard;
  const Result run = runPlanted(
      [&hoard] {
        hoard.emplace_back(100'000, 'x');
        open("/dev/null", O_RDONLY);
      },
      scenario);
  EXPECT_TRUE(says(run, "expect: growth/memory is "));
  EXPECT_TRUE(says(run, "expect: growth/fds is "));
  EXPECT_FALSE(says(run, "growth/qps"));
}

TEST_F(Live, ANodesThreadsSubmitAtOnce) {
  Scenario scenario = scenarioOf("transports: [tcp]", "inflight: 4, rate: max, stop: 1ms");
  scenario.nodes[0].threads = 4;
  // No submission returns until four are under way. One thread would hang.
  std::atomic<int> begun = 0;
  const auto meet = [&begun] {
    for (++begun; begun < 4;) std::this_thread::sleep_for(1ms);
  };
  const Result run = runPlanted(meet, scenario);
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
  EXPECT_GE(run.stats.completed, 4);
}

TEST_F(Live, AFullQueueWithThreadsMakesTheRunInconclusive) {
  Scenario scenario = scenarioOf(
      "engine: {max_pending_tasks: 2}\nfaults: [{do: freeze, node: b, at: 5ms}]", "inflight: 10");
  scenario.nodes[0].threads = 2;
  EXPECT_TRUE(says(runLive(scenario, 1), "inconclusive: a full queue refused one of a's threads"));
}

TEST_F(Live, ManyThreadsKeepThePromises) {
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/stress/many-threads.yaml"));
  const Result run = runLive(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
}

TEST_F(Live, ASanitizersReportIsAViolation) {
  if (kSanitizer == "asan") {
    const Result run = runPlanted([] { static_cast<void>(*new volatile int(1)); });
    EXPECT_TRUE(says(run, "as a exited, AddressSanitizer: "));
  } else if (kSanitizer == "tsan") {
    const Result run = runPlanted([] {
      int shared = 0;
      const std::jthread one([&shared] { ++shared; });
      const std::jthread other([&shared] { ++shared; });
    });
    EXPECT_TRUE(says(run, "a was lost: ThreadSanitizer: data race"));
  } else {
    GTEST_SKIP() << "this build has no sanitizer";
  }
}

TEST_F(Live, InNamespacesAPartitionIsTheKernels) {
  if (const std::string why = netns::obstacle(); !why.empty()) GTEST_SKIP() << why;
  const Result run = runLive(
      scenarioOf("transports: [tcp]\nfaults: [{do: partition, node: b, at: 45ms, for: 40ms}]"), 1,
      {.netns = true});
  EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
  EXPECT_GT(run.faults.at(0).hits, 0);
  EXPECT_GE(run.stats.stall_seconds, 0.03);

  const Scenario by_rdma = scenarioOf("faults: [{do: partition, only: tcp, at: 1ms, for: 1ms}]");
  EXPECT_TRUE(says(runLive(by_rdma, 1, {.netns = true}), "never fired: it met no traffic"));
}

TEST_F(Live, NodesOffLoopbackShareAFreshTokenThatNothingShows) {
  if (const std::string why = netns::obstacle(); !why.empty()) GTEST_SKIP() << why;
  // Each node prints its token backwards, which no search for the token itself finds.
  struct Telling : FaultProxyTransport {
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
    options.wrap_transport = [](auto inner) { return std::make_shared<Telling>(std::move(inner)); };
    const Result run =
        runLive(scenarioOf("transports: [tcp]\nengine: " + settings), 1, {.netns = true}, options);
    EXPECT_EQ(run.verdict, Verdict::kPass) << outcomeOf(run);
    const std::size_t begin = run.output.find('<') + 1;
    std::string token = run.output.substr(begin, run.output.find('>') - begin);
    std::ranges::reverse(token);
    EXPECT_TRUE(token.empty() || (log + outcomeOf(run)).find(token) == std::string::npos);
    return token;
  };
  const std::string first = token_with("{}");
  EXPECT_GE(first.size(), 32);
  EXPECT_NE(token_with("{}"), first);
  EXPECT_GE(token_with("{auth_token: known}").size(), 32);
  EXPECT_EQ(token_with("{allow_unauthenticated: true}"), "");
}

TEST_F(Live, WhatRealDevicesCannotRunIsSkipped) {
  const char* const cases[][2] = {
      {"faults: [{do: port_down}]", "it breaks the device itself"},
      {"faults: [{do: delay, delay: 1ms}]", "it acts on the device's wire"},
      {"faults: [{do: wc_error, node: a, peer: b}]", "look alike"},
      {"faults: [{do: hold, only: completions}, {do: hold, only: tcp}, {do: wc_error}]",
       "a's machine has no RDMA device \"absent0\""},
  };
  for (const auto& [rest, words] : cases) {
    const Result run = runLive(scenarioOf(rest), 1, {.devices = {"absent0"}});
    EXPECT_EQ(run.verdict, Verdict::kSkipped) << rest;
    EXPECT_TRUE(says(run, words));
  }
  Scenario wide = scenarioOf("");
  wide.nodes[1].nics = 2;
  EXPECT_EQ(reasonToSkip(wide, {.devices = {"absent0"}}), "b has 2 NICs, and --device names 1");
}

TEST_F(Live, ALauncherThatFailsMakesTheRunInconclusive) {
  const char* const cases[][2] = {
      {"sh -c 'echo no route >&2'", "ended without starting a node; it printed: no route"},
      {R"(sh -c 'echo "motd\nthis is the agent of older"; cat')", "started \"older\", and this is"},
      {R"(sh -c 'echo "\nthis is the agent of this"')", "ended during the run"},
  };
  for (const auto& [launcher, words] : cases) {
    const Result run = runLive(scenarioOf(""), 1, {.launchers = {launcher}, .build = "this"});
    EXPECT_EQ(run.verdict, Verdict::kInconclusive) << launcher;
    EXPECT_TRUE(says(run, words));
  }
}

}  // namespace
}  // namespace moonquake::live
