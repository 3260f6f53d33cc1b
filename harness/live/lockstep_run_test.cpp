// Tests of whole runs in lockstep.
#include "harness/live/lockstep_run.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <mutex>
#include <random>
#include <sstream>
#include <thread>

#include "harness/live/live_run_fixture.h"
#include "harness/live/run_modes.h"
#include "harness/lockstep/lockstep.h"
#include "harness/process/child_exit.h"
#include "harness/process/file_io.h"

namespace moonquake::live {

// These are outside the unnamed namespace, so that a stack trace names them in every build.
[[gnu::noinline]] void plantedLockOrder(std::mutex& first, std::mutex& second) {
  const std::lock_guard outer(first);
  usleep(1000);
  const std::lock_guard inner(second);
}

[[gnu::noinline]] void plantedBadWrite(volatile int* address) { *address = 1; }

namespace {

using namespace std::chrono_literals;
using harness::RunMode;
using testing::HasSubstr;
using testing::Not;

class LockstepRunTest : public LiveRunTest {
 protected:
  void SetUp() override {
    if (const std::string why = lockstep::whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
  }

  static RunResult runWith(const Closure& bug, const std::string& extra_yaml = "") {
    return runLockstep(scenarioOf(extra_yaml), 1, {}, withBug(bug));
  }
};

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

class ShippedInLockstepTest : public LockstepRunTest,
                              public testing::WithParamInterface<std::string> {
 protected:
  static std::pair<RunResult, std::vector<std::string>> runAndTrace(const Scenario& scenario) {
    const FileDescriptor file = harness::makeMemoryFile(64 << 20);
    RunResult run = runLockstep(scenario, 1, {.soft_gpu = true}, {.trace_fd = file.fd()});
    std::vector<std::string> lines;
    std::istringstream text(harness::readWritten(file));
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return {std::move(run), std::move(lines)};
  }
};

// The second run also shows that nothing which the first left in this process matters.
TEST_P(ShippedInLockstepTest, PassesAndRepeats) {
  const Scenario scenario =
      unwrap(harness::loadScenario(MOONQUAKE_ROOT "/scenarios/" + GetParam() + ".yaml"));
  const auto [run, calls] = runAndTrace(scenario);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  const auto [again, calls_again] = runAndTrace(scenario);
  ASSERT_FALSE(calls.empty());
  const auto [one, other] = std::ranges::mismatch(calls, calls_again);
  ASSERT_TRUE(one == calls.end() || other == calls_again.end())
      << "line " << one - calls.begin() + 1 << " is " << *one << ", and then " << *other;
  EXPECT_EQ(run.trace_hash, again.trace_hash);
  EXPECT_EQ(run.stats, again.stats);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, ShippedInLockstepTest,
                         testing::Values("bugs/completion-after-timeout",
                                         "bugs/old-handle-same-name", "bugs/store-restarts-empty",
                                         "faults/freeze", "faults/shm-dead-peer",
                                         "gpu/ipc-failover"),
                         [](const auto& path) {
                           std::string name = path.param.substr(path.param.find('/') + 1);
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST_F(LockstepRunTest, ThreadsThatSubmitByNameRepeat) {
  const Scenario scenario = unwrap(
      harness::parseScenario("duration: 30ms\nnodes: {a: {threads: 4}, b: {}}\n"
                             "workload: [{from: a, to: b, size: 4KiB, inflight: 8, rate: 2000/s},"
                             " {from: a, to: b, size: 4KiB, by_name: true}]",
                             "test.yaml"));
  const RunResult run = runLockstep(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_EQ(runLockstep(scenario, 1).trace_hash, run.trace_hash);
  EXPECT_NE(runLockstep(scenario, 2).trace_hash, run.trace_hash);
}

// The slots that it serves lie in the engine's memory, and its sources do not.
TEST_F(LockstepRunTest, ANodeWithSharedMemorySendsToItself) {
  const Scenario scenario = unwrap(
      harness::parseScenario("duration: 20ms\nnodes: {a: {}, b: {}}\ntransports: [shm, tcp]\n"
                             "workload: [{from: a, to: a, rate: 1000/s},"
                             " {from: a, to: b, rate: 1000/s}]",
                             "test.yaml"));
  const RunResult run = runLockstep(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

TEST_F(LockstepRunTest, TheEngineMayRefuseAStrayRequestOnANodeWithThreads) {
  const Scenario scenario =
      unwrap(harness::parseScenario("duration: 20ms\nnodes: {a: {threads: 2}, b: {}}\n"
                                    "workload: [{from: a, to: a, rate: 1000/s}, {from: a, to: b}]\n"
                                    "faults: [{do: stray_request, node: a, at: 5ms}]",
                                    "test.yaml"));
  const RunResult run = runLockstep(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
}

Scenario withExtraCallers() {
  return unwrap(harness::parseScenario(
      "duration: 30ms\nnodes: {a: {extra_callers: 2}, b: {extra_callers: 2}}\n"
      "workload: [{from: a, to: b, size: 4KiB, rate: 2000/s}]",
      "test.yaml"));
}

TEST_F(LockstepRunTest, ExtraCallersPassAndRepeat) {
  Scenario scenario = withExtraCallers();
  const RunResult run = runLockstep(scenario, 1);
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_EQ(runLockstep(scenario, 1).trace_hash, run.trace_hash);

  scenario.long_delays = true;
  const RunResult delayed = runLockstep(scenario, 1);
  EXPECT_NE(delayed.verdict, Verdict::kFail) << describeRun(delayed);
  EXPECT_NE(delayed.trace_hash, run.trace_hash);
  EXPECT_EQ(runLockstep(scenario, 1).trace_hash, delayed.trace_hash);
}

/// Returns whether a run has that outcome, if `tamper` sees each of the extra callers' requests
/// before a transport does.
bool extraCallersNotice(const std::string& outcome, const std::function<void(Request&)>& tamper) {
  struct Tamperer : FaultProxyTransport {
    using FaultProxyTransport::FaultProxyTransport;
    Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
      std::vector<Request> changed = requests;
      for (Request& request : changed) {
        if (request.length < 4096) tamper(request);
      }
      return FaultProxyTransport::submitTransferTasks(batch, changed);
    }
    std::function<void(Request&)> tamper;
  };
  harness::RunOptions options;
  options.wrap_transport = [&](std::shared_ptr<Transport> inner) {
    const auto transport = std::make_shared<Tamperer>(std::move(inner));
    transport->tamper = tamper;
    return transport;
  };
  return std::ranges::any_of(std::array{1, 2, 3, 4}, [&](int seed) {
    return static_cast<bool>(
        outcomeContains(runLockstep(withExtraCallers(), seed, {}, options), outcome));
  });
}

TEST_F(LockstepRunTest, ExtraCallersNoticeLateWrites) {
  const auto write_to_last = [](Request::OpCode opcode) {
    return [opcode, last = static_cast<std::byte*>(nullptr)](const Request& request) mutable {
      if (last != nullptr) *last = std::byte{0};
      if (request.opcode == opcode) last = static_cast<std::byte*>(request.source);
    };
  };
  EXPECT_TRUE(extraCallersNotice("the buffer was written after the call had returned OK",
                                 write_to_last(Request::WRITE)));
  EXPECT_TRUE(extraCallersNotice("a read landed after its status was terminal",
                                 write_to_last(Request::READ)));
}

TEST_F(LockstepRunTest, ExtraCallersNoticeAReadWithoutItsData) {
  EXPECT_TRUE(extraCallersNotice("a read completed without its data",
                                 [](Request& request) { request.length = 1; }));
}

// Over shared memory, a task's length changes no call, time or error.
TEST_F(LockstepRunTest, TheHashCoversTheTasks) {
  const auto hash_of = [](const std::string& size) {
    const Scenario scenario = unwrap(
        harness::parseScenario("duration: 20ms\nnodes: {a: {}, b: {}}\ntransports: [shm, tcp]\n"
                               "workload: [{from: a, to: b, size: " +
                                   size + "}]",
                               "test.yaml"));
    return runLockstep(scenario, 1).trace_hash;
  };
  EXPECT_NE(hash_of("64"), hash_of("72"));
}

TEST_F(LockstepRunTest, EachIncarnationHasItsOwnRandomStream) {
  const auto draw = [first = true]() mutable {
    if (std::exchange(first, false)) std::fprintf(stderr, "drew %u\n", std::random_device()());
  };
  const auto draws_with = [&](const std::string& nodes) {
    const Scenario scenario = unwrap(harness::parseScenario(
        "duration: 60ms\ntransports: [tcp]\nworkload: [{from: a, to: b, size: 64}]\n"
        "faults: [{do: kill, node: a, at: 25ms, for: 1ms}]\nnodes: " +
            nodes,
        "test.yaml"));
    std::vector<std::string> draws;
    std::istringstream output(runLockstep(scenario, 1, {}, withBug(draw)).output);
    for (std::string line; std::getline(output, line);) {
      if (line.starts_with("drew")) draws.push_back(line);
    }
    return draws;
  };
  const std::vector<std::string> draws = draws_with("{a: {}, b: {}}");
  ASSERT_EQ(draws.size(), 2U);
  EXPECT_NE(draws[0], draws[1]);
  EXPECT_EQ(draws_with("{idle: {}, a: {}, b: {}}"), draws);
}

// What a use after free does depends on which block comes next.
TEST_F(LockstepRunTest, ANodesHeapDoesNotDependOnWhatTheCommandHasDone) {
  if (harness::checksForLeaks()) GTEST_SKIP() << "AddressSanitizer has an allocator of its own";
  const auto print_addresses = [first = true]() mutable {
    for (int i = 0; first && i < 40; ++i) {
      std::atexit(tzset);
      setenv(("IN_THE_NODE_" + std::to_string(i)).c_str(), "", 1);
      for (std::size_t size = 8; size < 1024; size += 16) {
        const std::vector<char> block(size);
        std::fprintf(stderr, "block at %p\n", static_cast<const void*>(block.data()));
      }
      std::fprintf(stderr, "block at %p\n", static_cast<void*>(std::vector<char>(5000).data()));
    }
    first = false;
  };
  const std::string before = runWith(print_addresses).output;
  ASSERT_THAT(before, HasSubstr("block at "));
  for (int i = 0; i < 5; ++i) std::atexit(tzset);
  EXPECT_TRUE(runWith(print_addresses).output == before) << "after atexit";
  for (const char* name : {"ONE_MORE", "TWO_MORE"}) setenv(name, "", 1);
  EXPECT_TRUE(runWith(print_addresses).output == before) << "after setenv";
}

// The simulator cannot see this bug, so a live run would not judge the miss.
TEST_F(LockstepRunTest, AnExpectationOnTimeIsEnforced) {
  const Closure slow = [] { std::this_thread::sleep_for(7ms); };
  EXPECT_EQ(runWith([] {}, "expect: {latency: '<= 4ms'}").verdict, Verdict::kPass);
  for (const std::string modes : {"[sim, live]", "live", "lockstep"}) {
    EXPECT_TRUE(outcomeContains(runWith(slow, "expect: {latency: '<= 4ms', modes: " + modes + "}"),
                                "fail: \nexpect: latency is "));
  }
  const RunResult run = runWith(slow, "expect: {latency: '<= 4ms', modes: sim}");
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_THAT(run.not_applicable, testing::Contains(HasSubstr("in lockstep, latency is ")));
}

TEST_F(LockstepRunTest, AMissThatTheSchedulersDelaysCouldCauseIsNotJudged) {
  const RunResult run = runWith([] {}, "expect: {latency: '<= 1us'}");
  EXPECT_EQ(run.verdict, Verdict::kPass) << describeRun(run);
  EXPECT_THAT(run.not_judged, testing::ElementsAre("latency"));
}

TEST_F(LockstepRunTest, ADeadlockIsAViolationWithEveryThreadsStack) {
  const Closure deadlock = [] {
    std::mutex one;
    std::mutex other;
    const std::jthread thread([&] { plantedLockOrder(one, other); });
    plantedLockOrder(other, one);
  };
  const RunResult run = runWith(deadlock);
  EXPECT_TRUE(outcomeContains(run, "a was lost: it hung"));
  EXPECT_EQ(occurrences(run.output, " moonquake::live::plantedLockOrder"), 2U) << run.output;
  EXPECT_TRUE(outcomeContains(run, "Stack of thread \"mq-network\""));
  EXPECT_THAT(run.output, Not(HasSubstr("lockstep::")));
  EXPECT_EQ(runWith(deadlock).trace_hash, run.trace_hash);
}

TEST_F(LockstepRunTest, ACrashIsAViolationWithItsOwnFramesOnTop) {
  const Closure crash = [] { plantedBadWrite(reinterpret_cast<int*>(64)); };
  const RunResult run = runWith(crash);
  EXPECT_TRUE(outcomeContains(run, "fail: \ncrash: at 0.0"));
  const std::size_t top = run.output.find("    #0 ");
  ASSERT_NE(top, std::string::npos) << describeRun(run);
  EXPECT_THAT(run.output.substr(top, run.output.find('\n', top) - top),
              HasSubstr(" moonquake::live::plantedBadWrite"));
  EXPECT_EQ(runWith(crash).trace_hash, run.trace_hash);
}

TEST_F(LockstepRunTest, AddressSanitizerReportsAHeapBugAndALeak) {
  if (!harness::checksForLeaks()) GTEST_SKIP() << "needs the asan build";
  EXPECT_EQ(runWith([] {}).verdict, Verdict::kPass);

  const Closure overflow = [] {
    std::vector<int> block(4);
    plantedBadWrite(block.data() + block.size());
  };
  const RunResult run = runWith(overflow);
  EXPECT_TRUE(outcomeContains(run, "AddressSanitizer: heap-buffer-overflow"));
  EXPECT_THAT(run.output, testing::ContainsRegex("plantedBadWrite.*lockstep_run_test.cpp:"));
  EXPECT_EQ(runWith(overflow).trace_hash, run.trace_hash);

  const RunResult leaky = runWith([] { static_cast<void>(*new volatile int(1)); });
  EXPECT_TRUE(outcomeContains(leaky, "as a exited, AddressSanitizer: "));
}

TEST_F(LockstepRunTest, AnAbortShowsEveryThreadsStack) {
  const RunResult run = runWith(plantedAbort);
  EXPECT_TRUE(outcomeContains(run, " moonquake::live::plantedAbort"));
  EXPECT_TRUE(outcomeContains(run, "Stack of thread \"mq-network\""));
}

TEST_F(LockstepRunTest, AnUnknownCallIsNamedAndMakesEvenAFailureInconclusive) {
  constexpr std::string_view kReason =
      "inconclusive: lockstep does not control the system call bpf";
  EXPECT_TRUE(outcomeContains(runWith([] { syscall(SYS_bpf, -1, nullptr, 0); }), kReason));
  const RunResult run = runWith([] {
    if (syscall(SYS_bpf, -1, nullptr, 0) < 0) std::abort();
  });
  EXPECT_TRUE(outcomeContains(run, kReason));
  EXPECT_TRUE(outcomeContains(run, "and the run then violated crash"));
  EXPECT_TRUE(run.violations.empty());
}

TEST_F(LockstepRunTest, SkipsWhatItCannotControl) {
  const auto reason_for = [](const std::string& extra_yaml, const std::string& flow = "batch: 1",
                             const LiveOptions& live = {}) {
    return reasonToSkip(RunMode::kLockstep, scenarioOf(extra_yaml, flow), live);
  };
  EXPECT_THAT(reason_for("transports: [io_uring]", "target: file"), HasSubstr("io_uring"));
  EXPECT_THAT(reason_for("", "memory: cuda"), HasSubstr("a real GPU"));
  EXPECT_EQ(reason_for("", "memory: cuda", {.soft_gpu = true}), "");
  EXPECT_EQ(reason_for("modes: sim"), "the scenario's modes leave out lockstep");
  EXPECT_EQ(reason_for("modes: live"), "");
  EXPECT_EQ(reasonToSkip(RunMode::kLive, scenarioOf("modes: lockstep")),
            "the scenario's modes leave out live");
}

TEST(DefaultModeTest, IsLockstepForALibraryUnlessAnOptionIsOnlyForLiveRuns) {
  Scenario scenario = scenarioOf("");
  EXPECT_EQ(defaultMode(scenario), RunMode::kSim);
  scenario.nodes[1].library = "libengine.so";
  EXPECT_EQ(defaultMode(scenario), RunMode::kLockstep);
  EXPECT_EQ(defaultMode(scenario, {.soft_gpu = true}), RunMode::kLockstep);
  EXPECT_EQ(defaultMode(scenario, {.netns = true}), RunMode::kLive);
  EXPECT_EQ(defaultMode(scenario, {.devices = {"rxe0"}}), RunMode::kLive);
}

}  // namespace
}  // namespace moonquake::live
