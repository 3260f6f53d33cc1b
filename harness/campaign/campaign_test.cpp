#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "engine/util/child_process.h"
#include "harness/campaign/campaign.h"
#include "harness/campaign/campaign_plan.h"
#include "harness/campaign/campaign_summary.h"
#include "harness/campaign/failure_text.h"
#include "harness/campaign/progress_reporter.h"
#include "harness/campaign/replay_command.h"
#include "harness/process/file_io.h"

extern "C" [[gnu::weak]] int __lsan_do_recoverable_leak_check();

namespace moonquake::campaign {
namespace {

using namespace std::chrono_literals;
using harness::RunMode;
using harness::RunOptions;
using reports::Verdict;
using RunResult = reports::RunResult;

bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

/// A campaign whose runs each call one function, and pass unless the process dies.
class FakeCampaign final : public Campaign {
 public:
  using RunBody = std::function<void(const RunOptions&)>;

  static std::vector<RunResult> resultsOf(std::vector<RunBody> bodies,
                                          const IsolationOptions& isolation = {},
                                          RunMode mode = RunMode::kSim) {
    FakeCampaign campaign;
    campaign.mode_ = mode;
    campaign.bodies_ = std::move(bodies);
    runCampaign(campaign, isolation);
    return campaign.results_;
  }

  std::uint64_t size() const override { return bodies_.size(); }
  std::optional<RunResult> skip(std::uint64_t index) const override {
    return bodies_[index] ? std::nullopt : std::optional(RunResult{.verdict = Verdict::kSkipped});
  }
  RunMode modeOf(std::uint64_t) const override { return mode_; }
  RunResult run(std::uint64_t index, const RunOptions& watch) const override {
    bodies_[index](watch);
    return {.trace_hash = std::to_string(index)};
  }
  void updateVerdict(std::uint64_t, RunResult& run) const override { run.verdict = Verdict::kFail; }
  void onFinished(std::uint64_t, RunResult run) override { results_.push_back(std::move(run)); }
  void onPoll(const OutOfOrderRuns&) override {}

 private:
  RunMode mode_{};
  std::vector<RunBody> bodies_;
  std::vector<RunResult> results_;
};

void doNothing(const RunOptions&) {}

std::string violationOf(const RunResult& run) {
  if (run.violations.size() != 1 || run.verdict != Verdict::kFail) return "no single violation";
  return run.violations[0].promise + ": " + run.violations[0].message;
}

TEST(Isolation, DeliversInOrderWhicheverRunEndsFirst) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const FileDescriptor in = harness::checkFd(ends[0], "a pipe");
  const FileDescriptor out = harness::checkFd(ends[1], "a pipe");
  const auto wait_for_the_last = [&in](const RunOptions&) {
    char byte = 0;
    if (read(in.fd(), &byte, 1) != 1) std::abort();
  };
  const auto results =
      FakeCampaign::resultsOf({wait_for_the_last, doNothing, nullptr, doNothing,
                               [&out](const RunOptions&) { harness::writeAll(out, "x"); }},
                              {.jobs = 2});
  std::string order;
  for (const RunResult& run : results)
    order += run.verdict == Verdict::kSkipped ? "-" : run.trace_hash;
  EXPECT_EQ(order, "01-34");
}

TEST(Isolation, ACrashIsAVerdictWithItsEventsAndOutput) {
  const auto crash = [](const RunOptions& watch) {
    for (int i = 0; i < 100; ++i) watch.on_event(fmt::format("event {}", i));
    watch.on_event(std::string(1000, 'x'));
    std::fputs("last words\n", stderr);
    std::raise(SIGUSR1);
  };
  const auto results =
      FakeCampaign::resultsOf({crash, doNothing, [](const RunOptions&) { _exit(0); },
                               [](const RunOptions&) { throw std::logic_error("thrown"); }});
  ASSERT_EQ(results.size(), 4);
  EXPECT_EQ(violationOf(results[0]),
            "crash: the process died of signal 10 (User defined signal 1)");
  EXPECT_EQ(results[0].output, "last words\n");
  ASSERT_EQ(results[0].events.size(), 30);
  EXPECT_EQ(results[0].events.front(), "event 71");
  EXPECT_EQ(results[0].events.back(), std::string(255, 'x'));
  EXPECT_EQ(results[1].verdict, Verdict::kPass);
  EXPECT_EQ(violationOf(results[2]),
            "crash: the process exited with status 0 before the run had ended");
  EXPECT_TRUE(violationOf(results[3]).starts_with("crash: "));
  EXPECT_TRUE(contains(results[3].output, "thrown")) << results[3].output;
}

TEST(Isolation, WhatGoesWrongInAReusedChildIsRetriedInANewOne) {
  if (__lsan_do_recoverable_leak_check != nullptr) GTEST_SKIP() << "asan builds have no streaks";
  const FileDescriptor tries = harness::makeMemoryFile(100);
  int earlier = 0;
  const FakeCampaign::RunBody count = [&earlier](const RunOptions&) { ++earlier; };
  const auto unless_first_in_child = [&](void (*act)()) {
    return [&, act](const RunOptions&) {
      harness::writeAll(tries, "x");
      if (earlier > 0) act();
    };
  };
  const auto crash = [](const RunOptions&) { std::raise(SIGUSR1); };
  const auto print_output = [](const RunOptions&) { std::fputs("words", stderr); };
  const auto results =
      FakeCampaign::resultsOf({count, count, unless_first_in_child([] { std::raise(SIGUSR1); }),
                               count, count, crash, nullptr, count, count, print_output, count,
                               unless_first_in_child([] { std::fputs("words", stderr); })},
                              {.reuse_children = true});
  std::string seen;
  for (const RunResult& run : results) {
    seen += fmt::format("{}{}{} ", run.trace_hash, toString(run.verdict).front(), run.output);
  }
  EXPECT_EQ(seen, "0p 1p 2p 3p 4p f s 7p 8p 9pwords 10p 11p ");
  EXPECT_GT(harness::readWritten(tries).size(), 2);
}

Duration ownCpuTime() { return Duration(1s) * std::clock() / CLOCKS_PER_SEC; }

void compute(Duration time) {
  for (const Duration end = ownCpuTime() + time; ownCpuTime() < end;) {
  }
}

TEST(TimeLimit, ASimulatorThatIsStuckInOneEventHasCrashed) {
  const auto blocks = [](const RunOptions&) { pause(); };
  const auto loops = [](const RunOptions& watch) {
    ++*watch.events_executed;
    compute(1h);
  };
  for (const RunResult& run : FakeCampaign::resultsOf({blocks, loops}, {.time_limit = 500ms})) {
    EXPECT_EQ(violationOf(run),
              "crash: no end after 500ms of CPU time: the simulator is stuck in one event");
  }
}

TEST(TimeLimit, ASlowRunIsInconclusive) {
  const auto slow = [](const RunOptions& watch) {
    for (watch.on_event("begun");; ++*watch.events_executed) compute(1ms);
  };
  const RunResult run = FakeCampaign::resultsOf({slow}, {.time_limit = 300ms}).at(0);
  EXPECT_EQ(run.verdict, Verdict::kInconclusive);
  EXPECT_EQ(run.reason, "it had not ended after 300ms of CPU time; raise --timeout");
  EXPECT_TRUE(run.violations.empty());
  EXPECT_EQ(run.events, std::vector<std::string>{"begun"});
}

// The run's own process only waits, as the harness does for its nodes.
TEST(TimeLimit, OnlyALiveRunIsChargedForTimeWithoutACore) {
  const auto has_a_fifth_of_a_core = [](const RunOptions&) {
    ChildProcess::fork([] {
      for (const auto end = std::chrono::steady_clock::now() + 2500ms;
           std::chrono::steady_clock::now() < end; usleep(16'000))
        compute(4ms);
      return 0;
    }).waitFor(1min);
  };
  const auto run_in = [&](RunMode mode) {
    return FakeCampaign::resultsOf({has_a_fifth_of_a_core}, {.time_limit = 2s}, mode).at(0);
  };
  EXPECT_EQ(run_in(RunMode::kLockstep).verdict, Verdict::kPass);
  EXPECT_EQ(run_in(RunMode::kLive).reason,
            "it had not ended after 2s of wall time; raise --timeout");
}

TEST(TimeLimit, ANodeThatKeepsTheTurnMakesTheRunInconclusive) {
  const auto spins = [](const RunOptions&) {
    ChildProcess::fork([] { return compute(1h), 0; }).waitFor(1min);
  };
  const RunResult run =
      FakeCampaign::resultsOf({spins}, {.time_limit = 200ms}, RunMode::kLockstep).at(0);
  EXPECT_EQ(run.verdict, Verdict::kInconclusive);
}

TEST(Isolation, ARunIsStoppedBeforeItsNodeFillsTheMachinesMemory) {
  const auto takes_memory = [](const RunOptions&) {
    ChildProcess::fork([] {
      const std::string block(256 << 20, 'x');
      pause();
      return std::puts(block.c_str());
    }).waitFor(1min);
  };
  const RunResult run = FakeCampaign::resultsOf({takes_memory}, {.memory_limit = 200 << 20}).at(0);
  EXPECT_EQ(run.verdict, Verdict::kInconclusive);
  EXPECT_TRUE(run.reason.starts_with("its processes took over 200 MiB")) << run.reason;
}

TEST(Isolation, EndlessOutputIsTruncated) {
  const auto flood = [](const RunOptions&) {
    const std::string line(1 << 20, 'x');
    for (int i = 0; i < 64; ++i) std::fputs(line.c_str(), stderr);
  };
  const RunResult run = FakeCampaign::resultsOf({flood}).at(0);
  EXPECT_EQ(run.verdict, Verdict::kPass);
  EXPECT_LT(run.output.size(), 70'000);
  EXPECT_TRUE(contains(run.output, "bytes left out]"));
}

TEST(Isolation, SanitizerReportsAreAttributedToTheirOwnRuns) {
  if (__lsan_do_recoverable_leak_check == nullptr) GTEST_SKIP() << "needs the asan build";
  const auto leak = [](const RunOptions&) {
    for (int i = 0; i < 100; ++i) new std::string(100, 'x');
  };
  const auto overflow = [](const RunOptions&) { std::vector<char>(8).data()[8] = 1; };
  const auto results = FakeCampaign::resultsOf({doNothing, leak, doNothing, overflow});
  EXPECT_EQ(results.at(0).verdict, Verdict::kPass);
  EXPECT_TRUE(violationOf(results.at(1)).starts_with("leak: AddressSanitizer: "));
  EXPECT_EQ(results.at(1).trace_hash, "1");
  EXPECT_EQ(results.at(2).verdict, Verdict::kPass);
  EXPECT_TRUE(violationOf(results.at(3)).starts_with("crash: AddressSanitizer: heap-buffer-over"));
}

TEST(Isolation, InProcessStartsNoChild) {
  int done = 0;
  const auto results = FakeCampaign::resultsOf({nullptr, [&done](const RunOptions&) { ++done; }},
                                               {.in_process = true});
  EXPECT_EQ(done, 1);
  EXPECT_EQ(results.at(1).trace_hash, "1");
}

TEST(Plan, ShardsCoverEveryRunOnce) {
  const std::vector<harness::Scenario> scenarios = {{.name = "a"}, {.name = "b", .seed = 9}};
  const auto runs = [&scenarios](std::optional<harness::CountRange> seeds, Shard shard) {
    const CampaignPlan plan(scenarios, seeds, shard);
    std::string text;
    for (std::uint64_t i = 0; i < plan.size(); ++i) {
      text += fmt::format("{}{} ", plan[i].scenario->name, plan[i].seed);
    }
    return text;
  };
  const harness::CountRange seeds(4, 6);
  EXPECT_EQ(runs({}, {}), "a1 b9 ");
  EXPECT_EQ(runs(seeds, {}), "a4 a5 a6 b4 b5 b6 ");
  EXPECT_EQ(runs(seeds, {1, 4}), "a4 b5 ");
  EXPECT_EQ(runs(seeds, {2, 4}), "a5 b6 ");
  EXPECT_EQ(runs(seeds, {4, 4}), "b4 ");
  EXPECT_EQ(runs(seeds, {7, 7}), "");
}

TEST(Replay, QuotesWhatAShellWouldRead) {
  EXPECT_EQ(
      replayCommand("bin/moonquake", "run", "-a.yaml", 7,
                    std::vector<std::string>{"--set", "qps=> 1", "it's µ", "a\n'", "\xe9"}),
      R"(bin/moonquake run ./-a.yaml --seed 7 --set 'qps=> 1' 'it'\''s µ' $'a\012\047' $'\351')");
  EXPECT_EQ(replayCommand("my bin/moonquake", "explore", "", 7, {}),
            "'my bin/moonquake' explore --seed 7");
}

RunResult failure(std::uint64_t seed, const std::string& promise) {
  return {.scenario = "late",
          .file = "late.yaml",
          .seed = seed,
          .verdict = Verdict::kFail,
          .violations = {{promise, fmt::format("slot {} is wrong\nits story", seed)}},
          .events = {"0.1 s hold"},
          .replay = fmt::format("again {}", seed)};
}

TEST(Summary, ShowsEachKindOfFailureOnce) {
  std::string screen;
  CampaignSummary summary([&screen](std::string_view text) { screen += text; });
  summary.add({.scenario = "late", .file = "late.yaml", .stats = {.completed = 5}}, false);
  for (int seed = 1; seed <= 1000; ++seed) summary.add(failure(seed, "finality"), false);
  summary.add(failure(1001, "crash"), true);
  summary.add({.scenario = "other", .verdict = Verdict::kSkipped, .reason = "no such mode"}, true);
  summary.finish(1500ms, 2);
  EXPECT_EQ(screen, R"(FAIL late  seed 1  finality
  slot 1 is wrong
  its story
  events that led to it:
    0.1 s hold
  replay: again 1
FAIL late  seed 1001  crash
  slot 1001 is wrong
  its story
  events that led to it:
    0.1 s hold
  replay: again 1001
FAIL late  1 passed, 1001 failed; 5 tasks completed and 0 failed, 0 failovers, 0 faults fired
  crash: seed 1001
  finality: seeds 1 2 3 4 5 6 7 8 and 992 more
skip other  1 skipped; no such mode

1 passed, 1001 failed, 1 skipped in 1.5 s; stopped with 2 runs to go
)");
}

TEST(Summary, AFailureFitsOnAScreenOrTwo) {
  RunResult run = failure(1, "finality");
  run.violations.resize(100, {"leak", "lost"});
  run.events.resize(100, "event");
  run.output = std::string(1000, '\n');
  const std::string text = describeFailure(run);
  EXPECT_TRUE(text.starts_with("FAIL late  seed 1  finality, leak\n  finality: slot 1")) << text;
  EXPECT_TRUE(contains(text, "and 96 more violations"));
  EXPECT_LT(std::ranges::count(text, '\n'), 70);
}

TEST(Progress, PrintsSparsePlainLinesToAFile) {
  const FileDescriptor file = harness::makeMemoryFile(4096);
  std::FILE* stream = fdopen(dup(file.fd()), "w");
  {
    ProgressReporter progress(stream, 100, true);
    for (int done = 0; done < 70; ++done) progress.show(done, done / 50, done * 1s);
  }
  std::fclose(stream);
  EXPECT_EQ(
      harness::readWritten(file),
      "30/100 runs in 0:30, about 1:10 left\n60/100 runs in 1:00, 1 failed, about 0:40 left\n");
}

TEST(Progress, DrawsAndErasesABarOnATerminal) {
  const int fd = posix_openpt(O_RDWR | O_NOCTTY);
  if (fd < 0) GTEST_SKIP() << "this machine has no pseudo-terminals";
  const FileDescriptor terminal = harness::checkFd(fd, "a terminal");
  ASSERT_EQ(unlockpt(fd), 0);
  std::FILE* stream = fdopen(open(ptsname(fd), O_WRONLY | O_NOCTTY), "w");
  ProgressReporter(stream, 4, true).show(1, 0, 2s);
  std::fclose(stream);

  std::string screen;
  for (char c = 0; read(fd, &c, 1) == 1;) screen += c;
  EXPECT_EQ(screen, "\r\x1b[K[======                  ] 1/4 runs in 0:02, about 0:06 left\r\x1b[K");
}

}  // namespace
}  // namespace moonquake::campaign
