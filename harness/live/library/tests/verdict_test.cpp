// Each test gives the toy engine a harmless habit of a real library, which must raise no alarm, and
// the bug that looks like it, which must.
#include <fmt/core.h>
#include <unistd.h>

#include <string>

#include "harness/live/library/tests/library_fixture.h"
#include "harness/live/library/traffic_meter.h"
#include "harness/process/child_exit.h"
#include "harness/process/process_log.h"

namespace moonquake::live {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// A profile that has the toy's limits, and so keeps these runs short.
Scenario withToyLimits(Scenario scenario) {
  for (harness::NodeSpec& node : scenario.nodes) {
    node.capabilities.limits.recovery = std::chrono::milliseconds(400);
    node.capabilities.limits.call = std::chrono::seconds(10);
  }
  return scenario;
}

Scenario withNics(const std::string& yaml, const std::string& nodes = "a: {}, b: {}") {
  return withToyLimits(unwrap(harness::parseScenario(
      fmt::format("library: '{}'\nnodes: {{{}}}\nengine: {{transfer_timeout: 400ms}}\n"
                  "workload: [{{from: a, to: b, size: 4KiB, rate: 20/s}}]\n{}",
                  kToy, nodes, yaml),
      "test.yaml")));
}

Scenario promisingNoRefusals(Scenario scenario) {
  for (harness::NodeSpec& node : scenario.nodes)
    node.capabilities.accepts_every_correct_call = true;
  return scenario;
}

std::set<std::string> broken(const RunResult& run) {
  return promises(run, PromiseOutcome::kBroken);
}

using LibraryVerdict = LibraryTest;

TEST_F(LibraryVerdict, NicsThatAreNeverUsedMakeTheRunInconclusive) {
  const RunResult run = runWith("", withNics("duration: 100ms"));
  EXPECT_EQ(run.verdict, Verdict::kInconclusive) << describeRun(run);
  EXPECT_THAT(run.reason, HasSubstr("a has NICs and never used one: it opened no device"));
  EXPECT_THAT(promises(run, PromiseOutcome::kKept), IsEmpty());
}

TEST_F(LibraryVerdict, SoDoNicsThatTheTasksBypass) {
  for (const std::string transports : {"rdma", "[rdma, tcp]"}) {
    const RunResult run =
        runWith("rdma,bypasses-its-nic", withNics("duration: 200ms\ntransports: " + transports));
    EXPECT_EQ(run.verdict, Verdict::kInconclusive) << describeRun(run);
    EXPECT_THAT(run.reason, HasSubstr("a has NICs, but they carried 0B of its tasks"));
  }
}

TEST_F(LibraryVerdict, BytesAreCountedAtTheDevice) {
  const RunResult run =
      runWith("rdma", withNics("duration: 200ms\nexpect: {bytes/rdma: '> 0', bytes/tcp: 0}"));
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_THAT(run.not_judged, IsEmpty());
  EXPECT_THAT(describeRun(runWith("rdma", withNics("duration: 200ms\nexpect: {bytes/rdma: 0}"))),
              HasSubstr("expect: bytes/rdma is "));
}

TEST_F(LibraryVerdict, BytesAreCountedAtTheSockets) {
  const RunResult run = runWith("", withNics("duration: 200ms\nexpect: {bytes/tcp: 0}"));
  EXPECT_THAT(describeRun(run), HasSubstr("expect: bytes/tcp is "));
  EXPECT_THAT(run.not_applicable, Contains(HasSubstr("a has NICs and never used one")));
}

TEST_F(LibraryVerdict, ARestartUnderAnotherNameLeavesFreshnessUntested) {
  const auto with = [](const std::string& fault) {
    return scenarioOf("duration: 200ms\nfaults: [{node: b, at: 50ms, " + fault + "}]");
  };
  const RunResult renamed = runWith("", with("do: kill, for: 10ms"));
  EXPECT_THAT(promises(renamed, PromiseOutcome::kUntested), Contains("freshness"));
  EXPECT_THAT(renamed.not_applicable, ElementsAre(HasSubstr("b restarted under another name")));
  EXPECT_THAT(
      promises(runWith("keeps-its-port", with("do: kill, for: 10ms")), PromiseOutcome::kKept),
      Contains("freshness"));
}

TEST_F(LibraryVerdict, OnlyAQpForADeadPeerIsALeak) {
  expectCaught("rdma,keeps-qps",
               withNics("duration: 1400ms\nfaults: [{do: kill, node: b, at: 100ms}]",
                        "a: {}, b: {}, idle: {}"),
               "leak", "QPs, though all its peers had been gone", "rdma");
}

TEST_F(LibraryVerdict, OurOwnCountOfQpsIsNotExpectedOfIt) {
  const RunResult run = runWith("rdma", withNics("duration: 100ms\nexpect: {qps: 7}"));
  EXPECT_THAT(run.not_applicable, ElementsAre(HasSubstr("the expectations of qps")));
  EXPECT_THAT(describeRun(runWith("rdma", withNics("duration: 100ms\nexpect: {qps: 0}"))),
              HasSubstr("expect: qps is 1"));
}

TEST_F(LibraryVerdict, OnlyDescriptorsThatEachEngineAddsAreALeak) {
  expectCaught("keeps-a-pool,leaks-an-eventfd", scenarioOf("duration: 50ms"), "leak",
               "a second engine left 1 more", "keeps-a-pool");
}

TEST_F(LibraryVerdict, ANodeThatIsSlowToStopGetsItsTimeToRecover) {
  const Scenario scenario = withToyLimits(scenarioOf(
      "duration: 100ms\nfaults: [{do: stop, node: a, at: 45ms}, {do: delay, delay: 5ms}]"));
  EXPECT_PASSES(runWith("dawdles-in-destroyTransferEngine", scenario));
  EXPECT_THAT(
      describeRun(runWith("dawdles-in-destroyTransferEngine,refuses-openSegment", scenario)),
      HasSubstr("it could not open the segment"));
}

TEST_F(LibraryVerdict, AnOldKeyBreaksFreshnessAndAPausedRailDoesNot) {
  const Scenario scenario =
      withNics("duration: 400ms\nfaults: [{do: reregister, node: b, at: 175ms}]");
  expectCaught("rdma,caches", scenario, "freshness", "kept its old description", "rdma");
  const RunResult run = runWith("rdma,pauses-after-errors", scenario);
  EXPECT_THAT(broken(run), ElementsAre("recovery")) << describeRun(run);
}

TEST_F(LibraryVerdict, ATaskMayLandInTheNextRegistrationUnlessTheProfileRulesItOut) {
  Scenario scenario = scenarioOf(R"(duration: 400ms
faults:
  - {do: hold, node: a, at: 50ms, for: 300ms}
  - {do: reregister, node: b, at: 300ms})",
                                 "size: 4KiB, rate: 10/s, stop: 150ms");
  for (harness::NodeSpec& node : scenario.nodes) node.engine["transfer_timeout"] = "5s";
  EXPECT_PASSES(runWith("waits-for-the-address", scenario));
  scenario.nodes[0].capabilities.tasks_pin_registrations = true;
  EXPECT_THAT(broken(runWith("waits-for-the-address", scenario)), Contains("freshness"));
}

TEST_F(LibraryVerdict, ATaskOfAFreedBatchMayLandInTheNextRegistrationToo) {
  Scenario scenario = scenarioOf(R"(duration: 400ms
faults:
  - {do: hold, node: a, at: 50ms, for: 300ms}
  - {do: unregister, node: b, at: 120ms, for: 130ms}
  - {do: free_batch, node: a, at: 150ms})",
                                 "size: 4KiB, rate: 10/s, stop: 250ms");
  for (harness::NodeSpec& node : scenario.nodes) node.engine["transfer_timeout"] = "5s";
  EXPECT_PASSES(runWith("waits-for-the-address", scenario));
  // Its slot must then stay out of the pool, though unregistering has wiped it.
  scenario.flows[0].shares_slots = true;
  EXPECT_PASSES(runWith("waits-for-the-address", scenario));
  scenario.nodes[0].capabilities.tasks_pin_registrations = true;
  EXPECT_THAT(broken(runWith("waits-for-the-address", scenario)), Contains("freshness"));
}

TEST_F(LibraryVerdict, ARefusedCallIsNoCrashUnlessTheProfileRulesItOut) {
  const Scenario scenario =
      scenarioOf("duration: 200ms\nfaults: [{do: reregister, node: b, at: 55ms}]");
  const char* habits = "refuses-installTransport,refuses-closeSegment,refuses-to-unregister-once";
  const RunResult run = runWith(habits, scenario);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_THAT(run.not_applicable,
              AllOf(Contains("installTransport, which was refused 2 times: it gave NULL for tcp"),
                    Contains(HasSubstr("closeSegment, which was refused")),
                    Contains(HasSubstr("unregisterLocalMemory, which was refused 1 time"))));
  EXPECT_THAT(broken(runWith(habits, promisingNoRefusals(scenario))), Contains("crash"));
}

TEST_F(LibraryVerdict, AStartThatAFaultPreventsIsNoCrash) {
  const RunResult run = runWith(
      "cannot-start", promisingNoRefusals(withNics("faults: [{do: verbs_fail, call: create_cq}]")));
  EXPECT_THAT(run.reason, HasSubstr("did not start during a fault")) << describeRun(run);
  EXPECT_THAT(broken(runWith("cannot-start", promisingNoRefusals(withNics("")))),
              ElementsAre("crash"));
}

TEST_F(LibraryVerdict, AnIdThatTwoFlowsShareIsClosedOnce) {
  Scenario scenario = promisingNoRefusals(unwrap(harness::parseScenario(fmt::format(R"(library: '{}'
duration: 300ms
nodes: {{a: {{}}, b: {{}}}}
transports: [tcp]
workload: [{{from: a, to: b}}, {{from: a, to: b, op: read}}]
faults: [{{do: unregister, node: b, at: 105ms, for: 100ms}}])",
                                                                                    kToy),
                                                                        "test.yaml")));
  EXPECT_PASSES(runWith("shares-ids", scenario));
}

TEST_F(LibraryVerdict, ASegmentIsNotClosedUnderItsTasks) {
  Scenario scenario = scenarioOf(R"(duration: 200ms
faults:
  - {do: delay, delay: 10ms}
  - {do: stray_request, node: a, at: 90ms})",
                                 "size: 4KiB, batch: 3, inflight: 1, rate: 5/s, start: 100ms");
  EXPECT_PASSES(runWith("aborts-if-closed-in-use", scenario));
  scenario.nodes[0].capabilities.ends_tasks_on_unregister = true;
  EXPECT_THAT(broken(runWith("aborts-if-closed-in-use", scenario)), ElementsAre("crash"));
}

TEST_F(LibraryVerdict, MemoryIsUnregisteredUnderATaskOnlyIfTheProfileAllowsThat) {
  Scenario scenario = scenarioOf(R"(duration: 300ms
faults:
  - {do: delay, delay: 30ms}
  - {do: free_batch, node: a, at: 100ms, when: task_submitted, after: 20ms})",
                                 "size: 4KiB, rate: 10/s");
  EXPECT_PASSES(runWith("aborts-if-unregistered-in-use", scenario));
  scenario.nodes[0].capabilities.ends_tasks_on_unregister = true;
  EXPECT_THAT(broken(runWith("aborts-if-unregistered-in-use", scenario)), ElementsAre("crash"));
}

TEST_F(LibraryVerdict, ACrashsStackSurvivesAnyAmountOfLog) {
  const RunResult run = runWith("floods-log-in-registerLocalMemory,aborts-in-submitTransfer",
                                scenarioOf("duration: 100ms"));
  EXPECT_THAT(broken(run), ElementsAre("crash"));
  EXPECT_THAT(run.output, AllOf(HasSubstr("the toy listens at"), HasSubstr(" in submitTransfer")));
  EXPECT_LE(run.output.size(), 64 << 10);
}

TEST(ProcessLog, KeepsAStackThatOtherThreadsHaveBuried) {
  harness::ProcessLog log;
  std::string noise;
  for (int line = 0; line < 100'000; ++line) noise += "another thread\n";
  for (const std::string part : {"first\n", "SIGSEGV in thread \"worker\":\n",
                                 "    #0 0x1 in poll\n", "    #1 0x2 in run\n", "last\n"}) {
    const std::string text = part + (part == "last\n" ? "" : noise);
    ASSERT_EQ(write(log.fd(), text.data(), text.size()), std::ssize(text));
    log.collect();
  }
  // Several nodes' logs are joined, and shortened again.
  const std::string text = harness::truncateMiddle(log.text() + noise + "the end\n");
  EXPECT_THAT(text, AllOf(testing::StartsWith("first\n"), testing::EndsWith("the end\n"),
                          testing::ContainsRegex("SIGSEGV in .*#0 0x1 in poll.*#1 0x2 in run"),
                          testing::ContainsRegex("\\[74[0-9]{5} bytes left out")));
}

TEST(TrafficMeter, TellsTheTransportFromTheBytesThatWereSeen) {
  TrafficMeter meter;
  for (const std::uint64_t address : {0, 100, 200}) meter.beginTask(address, 100);
  meter.countRemoteAccess(0, 150, IBV_WC_SUCCESS);
  meter.countSocketBytes(10);
  EXPECT_EQ(meter.endTask(0).transport, RDMA);
  EXPECT_EQ(meter.endTask(200).transport, UNSPEC);
  meter.countRemoteAccess(150, 50, IBV_WC_RETRY_EXC_ERR);
  meter.countSocketBytes(100);
  const TaskRoute failed_over = meter.endTask(100);
  EXPECT_EQ(failed_over.transport, TCP);
  EXPECT_EQ(failed_over.failure, IBV_WC_RETRY_EXC_ERR);

  meter.beginTask(0, 100);
  meter.countMessage(100);
  EXPECT_EQ(meter.endTask(0).transport, RDMA);
}

}  // namespace
}  // namespace moonquake::live
