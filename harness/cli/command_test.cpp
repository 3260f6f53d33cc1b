// Tests the command as a user runs it: the built binary, from a shell, in a scratch folder.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "harness/campaign/replay_command.h"
#include "harness/lockstep/lockstep.h"
#include "reports/results/file.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

using reports::CampaignResults;
using reports::RunResult;
using reports::Verdict;

const std::string kCommand = reports::shellQuote(MOONQUAKE_COMMAND);
// This leaves out the stress scenarios, which take minutes under a sanitizer.
const std::string kListShippedScenarios = "grep -LZ '^tags:.*stress' " +
                                          reports::shellQuote(MOONQUAKE_ROOT "/scenarios") +
                                          "/[!s]*/*.yaml";
const std::string kSmallScenario =
    "duration: 50ms\nnodes: {a: , b: }\nworkload: [{from: a, to: b}]\n";
/// This scenario runs for far longer than any test.
const std::string kEndlessScenario =
    "duration: 100h\nnodes: {a: , b: }\nworkload: [{from: a, to: b, size: 8, rate: max}]\n";

class CommandLine : public testing::Test {
 protected:
  CommandLine() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~CommandLine() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    std::ofstream(path(name)) << text;
  }

  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(path(name)).rdbuf();
    return text.str();
  }

  /// Runs the script and returns its exit status. What it printed is left in `output`.
  int shell(const std::string& script) {
    write("script", script);
    const int status = std::system(
        fmt::format("cd {} && bash script >screen 2>&1", reports::shellQuote(folder_)).c_str());
    output = read("screen");
    return WEXITSTATUS(status);
  }

  int moonquake(const std::string& arguments) { return shell(kCommand + " " + arguments); }

  testing::AssertionResult printed(std::string_view text) const {
    if (output.find(text) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no \"" << text << "\" in:\n" << output;
  }

  CampaignResults results() const { return reports::readResults(path("out/results.json")); }

  /// Returns text such as "a:1:pass b:1:fail ".
  std::string verdicts() const {
    std::string text;
    for (const RunResult& run : results().runs) {
      text += fmt::format("{}:{}:{} ", run.scenario, run.seed, toString(run.verdict));
    }
    return text;
  }

  std::string output;

 private:
  std::string folder_ = testing::TempDir() + "moonquake-XXXXXX";
};

TEST_F(CommandLine, ABaselineFailsOnlyOnANewBreachAndSaysWhenOneIsGone) {
  const std::string flips = kSmallScenario + "faults: [{do: bit_flip, at: 20ms, limit: 1}]\n";
  const std::string run = "run s --seeds 1..3 --known known.yaml";
  write("s/old.yaml", flips);
  write("s/idle.yaml", kSmallScenario + "faults: [{do: hold, only: tcp}]\n");
  EXPECT_EQ(moonquake("run s --record"), 2);
  EXPECT_EQ(moonquake(run), 2);
  EXPECT_TRUE(printed("to create it, add --record"));
  EXPECT_EQ(moonquake("run s --known none/known.yaml --record"), 2);
  EXPECT_EQ(moonquake("run s/idle.yaml --known known.yaml --record"), 3);
  EXPECT_FALSE(std::filesystem::exists(path("known.yaml")));
  ASSERT_EQ(moonquake(run + " --record"), 0) << output;
  EXPECT_EQ(moonquake("triage out/results.json --known known.yaml"), 3) << output;
  EXPECT_EQ(moonquake(run), 0) << output;
  EXPECT_TRUE(printed("known breaches: in 3 runs"));
  EXPECT_EQ(results().runs.back().known.size(), 1U);

  write("known.yaml", "# Ours.\n" + read("known.yaml"));
  write("s/new.yaml", flips);
  EXPECT_EQ(moonquake(run), 1);
  EXPECT_TRUE(printed("NEW       integrity in new, in 3 of 3 runs"));
  EXPECT_EQ(moonquake("triage out/results.json --known known.yaml"), 1);
  ASSERT_TRUE(printed("integrity"));
  EXPECT_EQ(shell("cp out/updated-known.yaml known.yaml && " + kCommand + " " + run), 0) << output;
  EXPECT_TRUE(read("known.yaml").starts_with("# Ours.\nversion: 1\n"));

  write("s/old.yaml", kSmallScenario);
  EXPECT_EQ(moonquake(run), 0);
  EXPECT_TRUE(printed("gone      integrity in old, after 3 clean runs"));
  write("s/old.yaml", read("s/idle.yaml"));
  EXPECT_EQ(moonquake(run), 3);
  EXPECT_TRUE(printed("old was inconclusive in every run"));
}

TEST_F(CommandLine, DoctorSaysWhatRunsAndHowToGetTheRest) {
  write("bin/ssh", "");
  ASSERT_EQ(shell("chmod +x bin/ssh; PATH=nowhere:$PWD/bin " + kCommand + " doctor"), 0) << output;
  EXPECT_TRUE(printed("yes  simulation "));
  EXPECT_TRUE(printed("yes  live processes "));
  EXPECT_TRUE(printed(lockstep::whyUnavailable().empty() ? "yes  lockstep " : "no   lockstep "));
  EXPECT_TRUE(printed("  file segments "));
  EXPECT_TRUE(printed("yes  nodes through ssh "));
  EXPECT_TRUE(printed("no   Soft-RoCE in QEMU   no qemu-system-x86_64 on PATH; run ci/install"));
}

TEST_F(CommandLine, RunsAScenarioAndWritesItsResults) {
  write("a.yaml", kSmallScenario + "seed: 7\nfaults: [{do: qp_teardown, node: a, at: 15ms}]");
  ASSERT_EQ(moonquake("run a.yaml"), 0) << output;
  EXPECT_TRUE(printed("pass a  1 passed; "));
  EXPECT_TRUE(printed("results: out/results.json"));
  ASSERT_EQ(verdicts(), "a:7:pass ");
  const RunResult run = results().runs[0];
  EXPECT_EQ(run.file + " " + run.mode, "a.yaml sim");
  EXPECT_GE(run.stats.completed, 4);
  EXPECT_EQ(run.faults.at(0).fired, 1);
  EXPECT_EQ(run.replay, kCommand + " run a.yaml --seed 7");

  EXPECT_EQ(moonquake("--version"), 0);
  EXPECT_TRUE(printed(results().build.commit));
}

TEST_F(CommandLine, PromisesOnlyExcusesExpectationsAndNoPromise) {
  write("a.yaml",
        "duration: 50ms\nnodes: {a: , b: }\nexpect: {completed: 99}\n"
        "workload: [{from: a, to: b, expect: {failed: 7}}]\n");
  EXPECT_EQ(moonquake("run a.yaml"), 1) << output;
  EXPECT_EQ(moonquake("run a.yaml --promises-only"), 0) << output;
  EXPECT_EQ(results().runs.at(0).not_judged,
            (std::vector<std::string>{"completed", "failed in flow 1"}));

  EXPECT_EQ(moonquake("run a.yaml --promises-only --set 'faults=[{do: bit_flip}]'"), 1) << output;
  EXPECT_TRUE(printed("integrity"));
  EXPECT_TRUE(results().runs.at(0).replay.ends_with(" --promises-only"));
}

TEST_F(CommandLine, SelectsByFolderTagAndShard) {
  write("all/b.yaml", kSmallScenario + "tags: [x]");
  write("all/deep/c.YML", kSmallScenario + "tags: [y]");
  write("all/a.yaml", kSmallScenario);
  write("all/.hidden.yaml", "wrong");
  write("all/notes.txt", "wrong");
  EXPECT_EQ(moonquake("run all all/./a.yaml --seeds 1..2 --jobs 3"), 0) << output;
  EXPECT_EQ(verdicts(), "a:1:pass a:2:pass b:1:pass b:2:pass c:1:pass c:2:pass ");
  EXPECT_EQ(moonquake("run --tag x --tag=y all --seeds 1..3 --shard 2/2"), 0) << output;
  EXPECT_EQ(verdicts(), "b:2:pass c:1:pass c:3:pass ");
  EXPECT_EQ(results().shard, "2/2");
}

TEST_F(CommandLine, AFailureComesWithALineThatReplaysIt) {
  write("it's $odd.yaml", kSmallScenario + "faults: [{do: bit_flip, node: a}]");
  ASSERT_EQ(moonquake("run *.yaml --seed 5 --set 'workload/0/size=1 KiB..2 KiB'"), 1) << output;
  const RunResult first = results().runs.at(0);
  EXPECT_TRUE(printed("FAIL it's $odd  seed 5  integrity"));
  EXPECT_TRUE(printed("events that led to it:"));
  EXPECT_TRUE(printed("  replay: " + first.replay + "\n"));

  EXPECT_EQ(shell("rm -r out; " + first.replay), 1);
  EXPECT_EQ(results().runs.at(0).violations, first.violations);
  EXPECT_EQ(results().runs.at(0).trace_hash, first.trace_hash);
}

TEST_F(CommandLine, ATokenReachesNoOutputAndItsRunStillReplays) {
  write("a.yaml", kSmallScenario + "engine: {auth_token: s3cret-1}\nexpect: {completed: 0}");
  const std::string run = kCommand + " run a.yaml --log debug ";
  for (const std::string set :
       {"", "--set engine/auth_token=s3cret-2", "--set auth_token:s3cret",
        "--set auth_token:s3cret==", "--set auth_tokn:s3cret",
        "--set 'engine={auth_token: s3cret}'", "--set nodes/a/engine/auth_token=s3cret-3"}) {
    EXPECT_EQ(shell(run + set + " >printed 2>&1; grep -r s3cret printed out"), 1) << output;
  }
  const RunResult first = results().runs.at(0);
  EXPECT_EQ(first.stats.completed, 0);
  EXPECT_EQ(shell("rm -r out; " + first.replay), 1);
  EXPECT_EQ(results().runs.at(0).trace_hash, first.trace_hash);
}

TEST_F(CommandLine, AReportMergesLegsAndForgetsTheOneBeforeIt) {
  write("a.yaml", kSmallScenario);
  ASSERT_EQ(moonquake("run a.yaml --leg good --seed 1 --out legs/good"), 0) << output;
  ASSERT_EQ(moonquake("run a.yaml --leg bad --seed 2 --out legs/bad --set expect/completed=0"), 1);
  EXPECT_EQ(moonquake("report legs --out out"), 1) << output;
  EXPECT_TRUE(printed("report: out/index.html"));
  ASSERT_EQ(verdicts(), "a:2:fail a:1:pass ");
  EXPECT_EQ(results().runs[0].timeline.violation_times, std::vector{0.05});
  EXPECT_NE(read("out/junit.xml").find(R"(name="bad.a" tests="1" failures="1")"),
            std::string::npos);
  EXPECT_NE(read("out/index.html").find(results().runs[0].trace_hash), std::string::npos);

  write("cut.json", read("out/results.json").substr(0, 300));
  EXPECT_EQ(moonquake("report legs/good cut.json --out out"), 2);
  EXPECT_TRUE(printed("cut.json: not valid JSON"));
  EXPECT_EQ(verdicts(), "a:2:fail a:1:pass ");
  EXPECT_EQ(moonquake("report legs --out legs/bad"), 2);
  EXPECT_TRUE(printed("legs/bad holds results of its own"));

  EXPECT_EQ(shell("rm -r legs/bad"), 0);
  EXPECT_EQ(moonquake("report . --out out/"), 0) << output;
  EXPECT_EQ(verdicts(), "a:1:pass ");
}

TEST_F(CommandLine, WhatProvesNothingIsNotAPass) {
  write("a.yaml", kSmallScenario);
  write("late.yaml", kSmallScenario + "faults: [{do: kill, node: b, at: 1h}]");
  write("live.yaml", kSmallScenario + "modes: [live]");
  EXPECT_EQ(moonquake("run a.yaml late.yaml"), 3);
  EXPECT_EQ(verdicts(), "a:1:pass late:1:inconclusive ");
  EXPECT_TRUE(printed("INCONCLUSIVE late  seed 1"));
  EXPECT_EQ(moonquake("run a.yaml --shard 2/2"), 3);
  EXPECT_EQ(moonquake("run a.yaml live.yaml"), 0);
  EXPECT_EQ(verdicts(), "a:1:pass live:1:skipped ");
}

TEST_F(CommandLine, BadInputStopsItBeforeAnythingRuns) {
  write("a.yaml", kSmallScenario + "tags: [rdma]");
  write("bad.yaml", kSmallScenario + "faults: [{do: kil}]");
  write("empty/notes.txt", "");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "Usage:"},
      {"rnu a.yaml", R"(unknown command "rnu"; did you mean "run"?)"},
      {"run", "run needs a PATH"},
      {"run a.yaml bad.yaml", R"(bad.yaml:4:15: unknown action "kil"; did you mean "kill"?)"},
      {"check a.yaml bad.yaml", "errors in 1 of 2 files"},
      {"run none.yaml", "none.yaml: cannot be read: No such file or directory"},
      {"run empty", "empty holds no .yaml or .yml file"},
      {"run a.yaml --sedes 1..2", R"(unknown option "--sedes"; did you mean "--seeds"?)"},
      {"run a.yaml --seed", "--seed"},
      {"run a.yaml --seed 1 --seed 2", "--seed is given twice"},
      {"run a.yaml --seed 1 --seeds 1..2", "give --seed or --seeds, not both"},
      {"run a.yaml --seeds 9..1", R"(--seeds: "9..1" is backwards)"},
      {"run a.yaml --seeds 100", "--seeds takes a range, as in 1..100"},
      {"run a.yaml --seeds 0..18446744073709551615", "more than the limit"},
      {"run a.yaml --jobs 0", R"(--jobs: "0" must be more than 0)"},
      {"run a.yaml --shard 0/2", "is not I/N with I from 1 to N"},
      {"run a.yaml --netns", "--netns needs --mode live"},
      {"run a.yaml --mode lockstep --device rxe0", "--device needs --mode live"},
      {"run a.yaml --soft-gpu", "--soft-gpu needs --mode live or --mode lockstep"},
      {"run a.yaml --mode live --device rxe0,,rxe1", "does not name each device once"},
      {"run a.yaml --mode live --netns --device rxe0", "give --netns or --device, not both"},
      {"run a.yaml --mode live --launcher ' '", "--launcher needs a command"},
      {"run a.yaml --mode live --trace t", "for a live run, use --log debug"},
      {"run a.yaml --mode lvie", R"(did you mean "live"?)"},
      {"run a.yaml --tag rmda", R"(unknown tag "rmda"; did you mean "rdma"?)"},
      {"run a.yaml --set duration", "is not KEY=VALUE"},
      {"run a.yaml --set duration=2", R"(a.yaml: --set duration: duration: "2" needs a unit)"},
      {"run a.yaml --seeds 1..2 --log info", "--log and --trace follow one run"},
      {"run a.yaml --out a.yaml/x", R"(cannot make the folder "a.yaml/x")"},
      {"run a.yaml --trace none/t", "cannot open none/t"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_EQ(moonquake(arguments), 2) << arguments;
    EXPECT_TRUE(printed(message));
    if (!std::filesystem::exists(path("out/results.json"))) continue;
    EXPECT_TRUE(results().interrupted && results().runs.empty()) << arguments;
  }
  EXPECT_EQ(moonquake("check a.yaml"), 0);
  EXPECT_EQ(output, "ok  a.yaml: 2 nodes, 1 flow, 0 faults\n");
}

TEST_F(CommandLine, BadInputLeavesNoEarlierResultsToCallGreen) {
  write("a.yaml", kSmallScenario);
  write("bad.yaml", kSmallScenario + "faults: [{do: kil}]");
  ASSERT_EQ(moonquake("run a.yaml --out good"), 0) << output;
  ASSERT_EQ(moonquake("report good --out green"), 0) << output;
  for (const std::string arguments :
       {"run bad.yaml", "run", "run a.yaml --seed", "run a.yaml --sedes 1", "run none --out=out",
        "run a.yaml --trace none/t", "sweep bad.yaml", "explore --runs 0",
        "bench --out out --time 0", "report none --out out"}) {
    ASSERT_EQ(shell("rm -rf out merged; cp -r green out"), 0);
    EXPECT_EQ(moonquake(arguments), 2) << arguments;
    EXPECT_EQ(verdicts(), "") << arguments;
    EXPECT_EQ(moonquake("report out good --out merged"), 3) << arguments << output;
    EXPECT_EQ(moonquake("triage out"), 3) << arguments << output;
  }
}

TEST_F(CommandLine, BadInputKeepsFilesThatItWouldNotHaveReplaced) {
  write("a.yaml", kSmallScenario);
  write("theirs/results.json", R"({"version": 1, "score": 7})");
  EXPECT_EQ(moonquake("run none.yaml --out theirs"), 2);
  EXPECT_EQ(read("theirs/results.json"), R"({"version": 1, "score": 7})");

  ASSERT_EQ(moonquake("run a.yaml"), 0) << output;
  ASSERT_EQ(moonquake("report out --out out"), 0) << output;
  for (const std::string& command :
       {kCommand + " run none.yaml --out theirs", kCommand + " check none.yaml",
        kCommand + " explore --print --runs 0", kCommand + " bench --time 0",
        kCommand + " report out none --out out", "flock out " + kCommand + " run a.yaml",
        kCommand + " run a.yaml >/dev/full"}) {
    EXPECT_EQ(shell(command), 2) << command;
    EXPECT_EQ(verdicts(), "a:1:pass ") << command;
  }
}

TEST_F(CommandLine, WhatALiveRunDoesNotJudgeIsOnTheVerdictsLine) {
  write("a.yaml",
        kSmallScenario +
            "expect: [{modes: live, stall: 1ns}, {modes: sim, between: 0..50ms, completed: 1000}]");
  ASSERT_EQ(moonquake("run a.yaml --mode live"), 0) << output;
  EXPECT_TRUE(output.starts_with("pass a ")) << output;
  EXPECT_TRUE(printed(" fired; not judged: stall, completed between 0s and 50ms\n"));
  EXPECT_EQ(results().runs.at(0).not_judged.size(), 2);
  ASSERT_EQ(moonquake("report out --out out"), 0) << output;
  EXPECT_NE(read("out/junit.xml").find("not judged: stall"), std::string::npos);
}

TEST_F(CommandLine, ARunThatExceedsItsTimeoutIsInconclusive) {
  write("slow.yaml", kEndlessScenario);
  EXPECT_EQ(moonquake("run slow.yaml --timeout 1s --set violations=crash"), 3) << output;
  EXPECT_TRUE(printed("it had not ended after 1s of CPU time"));
  EXPECT_TRUE(results().runs.at(0).replay.ends_with(" --timeout 1s"));
}

/// Shell functions for the tests. `some NAME STATE` looks for a process whose working directory is
/// this test's folder.
const std::string kAwaitHelpers = R"sh(
await() { while ((SECONDS < 60)); do "$@" && return; sleep 0.02; done; kill -KILL -- -$!; exit 99; }
some() {
  for stat in $(grep -Els "^[0-9]+ \($1\) $2" /proc/[0-9]*/stat); do
    [[ ${stat%stat}cwd -ef . ]] && return
  done
  false
}
none() { ! some "$1" .; }
)sh";

/// Starts the command in a process group of its own, and waits until its first run has passed. The
/// second run never ends.
const std::string kStartTwoRuns = "set -m\n" + kCommand +
                                  R"( run a.yaml hung.yaml --jobs 1 "${live[@]}" >log &)" +
                                  kAwaitHelpers + "await grep -qs 'pass a' log\n";

TEST_F(CommandLine, CtrlCSavesTheFinishedRuns) {
  write("a.yaml", kSmallScenario);
  write("hung.yaml", kEndlessScenario);
  EXPECT_EQ(shell(kStartTwoRuns + "kill -INT -- -$!; wait $!"), 130) << output;
  EXPECT_EQ(verdicts(), "a:1:pass ");
  EXPECT_TRUE(results().interrupted);
}

TEST_F(CommandLine, KillingItLeavesTheFinishedRunsAndNothingElse) {
  write("a.yaml", kSmallScenario);
  write("hung.yaml", kEndlessScenario);
  // The run that finishes comes after the endless one, so it is saved out of order.
  EXPECT_EQ(
      shell("set -m\n" + kCommand + " run hung.yaml a.yaml --jobs 2 >log &\n" + kAwaitHelpers + R"(
    alive() { grep -Eqs "^[0-9]+ \(moonquake\) [^Z] $1 $! " /proc/[0-9]*/stat; }
    gone() { ! alive '[0-9]+'; }
    await alive $!
    await grep -qs verdict out/results.json
    kill -KILL $!
    await gone)"),
      0)
      << output;
  EXPECT_EQ(verdicts(), "a:1:pass ");
  EXPECT_TRUE(results().interrupted);
  EXPECT_EQ(shell("test $(ls -A out) = results.json"), 0) << output;
}

// One of the second run's nodes is frozen.
TEST_F(CommandLine, ALiveRunLeavesNoProcessHoweverItEnds) {
  write("a.yaml", kSmallScenario);
  write("hung.yaml",
        "duration: 1h\nnodes: {a: , b: }\nworkload: [{from: a, to: b}]\n"
        "faults: [{do: freeze, node: b}]");
  const std::string frozen = "await grep -qs verdict out/results.json; await some moonquake T\n";
  const char* const cases[][2] = {
      {"", "kill -INT -- -$!; wait $!; none moonquake"},
      {"", "kill -KILL $!; await none moonquake"},
      {"--launcher 'env MOONQUAKE_ADDRESS=127.0.0.1'", "kill -KILL $!; await none moonquake"},
  };
  for (const auto& [options, end] : cases) {
    const std::string start = fmt::format("rm -rf out log; live=(--mode live {})\n", options);
    EXPECT_EQ(shell(fmt::format("{}{}{}{}", start, kStartTwoRuns, frozen, end)), 0)
        << options << end << output;
    EXPECT_EQ(verdicts(), "a:1:pass ");
    EXPECT_EQ(shell("test $(ls -A out) = results.json"), 0) << output;
  }
}

TEST_F(CommandLine, ALauncherThatWaitsLeavesNoChildAndNoOldResults) {
  write("a.yaml", kSmallScenario);
  write("queued", "sleep 100; exec \"$@\"");
  ASSERT_EQ(moonquake("run a.yaml"), 0);
  EXPECT_EQ(shell("set -m\n" + kCommand + " run a.yaml --mode live --launcher 'sh queued' &" +
                  kAwaitHelpers + R"(
    await some sleep S
    await grep -q interrupted out/results.json
    kill -KILL -- -$!
    await none sleep)"),
            0)
      << output;
  EXPECT_EQ(verdicts(), "");
}

TEST_F(CommandLine, ExploresTheSameSeedsWithAnyNumberOfJobs) {
  EXPECT_EQ(moonquake("explore --runs 12 --jobs 1"), 0) << output;
  EXPECT_TRUE(printed("recovery paths never:"));
  const std::string first = verdicts();
  const RunResult last = results().runs.at(11);
  EXPECT_EQ(moonquake("explore --runs 12 --jobs 3"), 0) << output;
  EXPECT_EQ(verdicts(), first);

  shell(last.replay);
  EXPECT_EQ(results().runs.at(0).trace_hash, last.trace_hash);
  moonquake(fmt::format("explore --print --seed {} >drawn.yaml", last.seed));
  moonquake("run drawn.yaml");
  EXPECT_EQ(results().runs.at(0).trace_hash, last.trace_hash);
}

TEST_F(CommandLine, ExploringStopsOnTimeOrCtrlCWithItsResults) {
  EXPECT_NE(moonquake("explore --time 1ms"), 1) << output;
  EXPECT_FALSE(results().interrupted);
  EXPECT_EQ(shell("set -m; rm -r out\n" + kCommand + " explore &" + kAwaitHelpers +
                  "await grep -qs verdict out/results.json; kill -INT -- -$!; wait $!"),
            130);
  EXPECT_TRUE(results().interrupted);
  EXPECT_TRUE(printed("pairs of an event and a fault"));
}

const std::string kCorruptingScenario = R"(
duration: 20ms
nodes: {a: , b: }
workload: [{from: a, to: b, size: 1KiB}]
faults: [{do: stray_client}, {do: bit_flip}]
)";

TEST_F(CommandLine, ShrinksAFailureToAScenarioThatFailsToo) {
  write("bad.yaml", kCorruptingScenario);
  EXPECT_EQ(moonquake("shrink bad.yaml --seed 3 >small.yaml; ! grep stray small.yaml"), 0)
      << output;
  EXPECT_EQ(moonquake("run small.yaml"), 1);
  EXPECT_TRUE(printed("integrity"));
  write("a.yaml", kSmallScenario);
  EXPECT_EQ(moonquake("shrink a.yaml"), 2);
  EXPECT_TRUE(printed("does not fail in sim with seed 1"));
}

TEST_F(CommandLine, ASweepShrinksTheFailureThatItFinds) {
  write("bad.yaml", kCorruptingScenario);
  EXPECT_EQ(moonquake("sweep bad.yaml --first"), 1);
  EXPECT_TRUE(printed(", shrunk in "));
  const std::string replay = output.substr(output.rfind("replay: ") + 8);
  EXPECT_EQ(shell(replay.substr(0, replay.find('\n'))), 1);
  EXPECT_TRUE(printed("integrity"));
}

TEST_F(CommandLine, ATokenStaysOutOfWhatIsShrunkOrSwept) {
  write("bad.yaml", kCorruptingScenario + "engine: {auth_token: s3cret-1}");
  for (const std::string command : {" shrink bad.yaml --time 0", " sweep bad.yaml --first"}) {
    for (const std::string set : {"", " --set nodes/a/engine/auth_token=s3cret-1"}) {
      shell(fmt::format("mkdir -p out; {}{}{} >printed 2>&1", kCommand, command, set));
      EXPECT_NE(read("printed").find("integrity"), std::string::npos) << read("printed");
      EXPECT_EQ(shell("grep -r s3cret printed out"), 1) << output;
    }
  }
  // Tokens that differed must still differ, or the run would complete its tasks.
  write("a.yaml", kSmallScenario + "engine: {auth_token: s3cret-1}");
  EXPECT_EQ(moonquake("shrink a.yaml --time 0 --set nodes/a/engine/auth_token=s3cret-2"), 0);
  EXPECT_TRUE(printed("breaks recovery"));
}

TEST_F(CommandLine, AScenarioThatCannotBePrintedIsAnError) {
  write("bad.yaml", kCorruptingScenario);
  for (const std::string command : {"shrink bad.yaml --time 0", "explore --print"}) {
    EXPECT_EQ(moonquake(command + " >/dev/full"), 2);
    EXPECT_TRUE(printed("cannot write the scenario: No space left"));
  }
}

TEST_F(CommandLine, WhatTheSimulatorSkipsIsNeitherSweptNorShrunk) {
  write("a.yaml", kSmallScenario);
  write("shm.yaml", kSmallScenario + "transports: [shm]");
  for (const std::string command : {"sweep a.yaml shm.yaml", "shrink shm.yaml"}) {
    EXPECT_EQ(moonquake(command), 2);
    EXPECT_TRUE(printed("shm.yaml does not run in sim"));
  }
}

// ci/slurm relies on this to find a mistake before it submits a job.
TEST_F(CommandLine, ExploreChecksItsOptionsEvenToPrint) {
  for (const std::string option : {"--time", "--shrink", "--runs"}) {
    EXPECT_EQ(moonquake("explore --print " + option + " lots"), 2);
    EXPECT_TRUE(printed(option + ": "));
  }
}

const std::string kFaultyScenario = R"(
duration: 300ms
nodes: {a: , b: }
workload: [{from: a, to: b, op: mixed, size: 1..64KiB, notify: true}]
faults:
  - {do: kill, node: b, at: 30ms, for: 10ms}
  - {do: freeze, node: a, at: 70ms, for: 10ms}
  - {do: stop, node: a, at: 100ms, for: 10ms}
  - {do: partition, node: b, at: 140ms, when: task_submitted, for: 60ms}
)";

TEST_F(CommandLine, ALaunchersNodesHaveTheirMemoryChecked) {
  write("a.yaml", kFaultyScenario);
  write("flip.yaml", kSmallScenario + "faults: [{do: bit_flip, node: a}]");
  EXPECT_EQ(
      moonquake("run a.yaml flip.yaml --mode live --launcher 'env MOONQUAKE_ADDRESS=127.0.0.1'"),
      1);
  EXPECT_EQ(verdicts(), "a:1:pass flip:1:fail ") << output;
  EXPECT_TRUE(printed("b slot 0 held damaged bytes"));
  EXPECT_TRUE(printed("--mode live --launcher 'env MOONQUAKE_ADDRESS=127.0.0.1'\n"));
}

TEST_F(CommandLine, LiveRunsNeedNoPrivilege) {
  write("a.yaml", kFaultyScenario + "expect: {bytes/rdma: '> 0'}");
  ASSERT_EQ(shell("chmod -R a+rwX . && install " + kCommand + " moonquake"), 0) << output;
  const std::string user =
      geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups " : "";
  if (shell(user + "./moonquake --version") != 0) GTEST_SKIP() << output;
  const std::string run = user + "./moonquake run a.yaml --mode live";
  EXPECT_EQ(shell(run), 0) << output;

  const int status = shell(run + " --netns");
  if (verdicts() == "a:1:skipped ") GTEST_SKIP() << results().runs.at(0).reason;
  EXPECT_EQ(status, 0) << output;
}

TEST_F(CommandLine, LaunchesNodesThroughSsh) {
  if (access("/usr/sbin/sshd", X_OK) != 0) GTEST_SKIP() << "no sshd; see `ci/install launcher`";
  write("a.yaml", kFaultyScenario);
  EXPECT_EQ(
      shell(
          reports::shellQuote(MOONQUAKE_ROOT "/ci/with-sshd") + " " + kCommand +
          R"( run a.yaml --mode live --launcher 'ssh -F "$SSH_CONFIG" loopback env MOONQUAKE_ADDRESS=127.0.0.1')"),
      0)
      << output;
  EXPECT_EQ(verdicts(), "a:1:pass ");
}

TEST_F(CommandLine, LogAndTraceShowARunWithoutChangingIt) {
  write("a.yaml", kSmallScenario);
  ASSERT_EQ(moonquake("run a.yaml"), 0);
  const std::string hash = results().runs.at(0).trace_hash;
  EXPECT_FALSE(printed("connected"));
  for (const char* where : {"", "--in-process"}) {
    EXPECT_EQ(moonquake(fmt::format("run a.yaml --log debug --trace t {}", where)), 0);
    EXPECT_TRUE(printed("0.000000 s run: traffic starts"));
    EXPECT_TRUE(printed(" s a: debug: connected"));
    EXPECT_FALSE(printed(" s a: connected"));
    EXPECT_GT(std::ranges::count(read("t"), '\n'), 20);
    EXPECT_EQ(results().runs.at(0).trace_hash, hash);
  }
}

TEST_F(CommandLine, OnlyTheScenarioAndTheSeedDecideARunInLockstep) {
  if (const std::string why = lockstep::whyUnavailable(); !why.empty()) GTEST_SKIP() << why;
  const std::string scenario =
      kSmallScenario + "store: true\nfaults: [{do: kill, node: b, at: 20ms, for: 5ms}]\n";
  write("a.yaml", scenario);
  write("a/much/longer/path.yaml", "# A comment.\n" + scenario);
  const auto hash_of = [this](const std::string& arguments) {
    EXPECT_EQ(moonquake("run --mode lockstep " + arguments), 0) << output;
    return results().runs.back().trace_hash;
  };
  const std::string hash = hash_of("a.yaml --seed 2");
  EXPECT_EQ(results().runs.at(0).mode, "lockstep");
  EXPECT_TRUE(results().runs.at(0).replay.ends_with(" run a.yaml --seed 2 --mode lockstep"));
  EXPECT_NE(hash_of("a.yaml --seed 1"), hash);
  for (const char* arguments :
       {"a/much/longer/path.yaml --seed 2", "a.yaml --seeds 1..2 --jobs 2",
        "a.yaml --seeds 1..2 --in-process", "a.yaml --seed 2 --out ./././out 7<a.yaml 9<a.yaml",
        "a.yaml --seed 2 --trace t", "a.yaml --seed 2 --trace t --log debug --in-process"}) {
    EXPECT_EQ(hash_of(arguments), hash) << arguments;
  }
  EXPECT_TRUE(printed("0.000000 s run: traffic starts"));
  EXPECT_TRUE(printed(" s a: debug: connected"));
  EXPECT_NE(read("t").find(" a task_ended "), std::string::npos);
  EXPECT_NE(read("t").find(" epoll_ctl\n"), std::string::npos);
}

class DeterminismTest : public CommandLine {
 protected:
  /// Runs the shipped scenarios with two commands, and expects each run to have the same trace and
  /// stats.
  void compare(const std::string& one, const std::string& other) {
    const std::vector<RunResult> ours = runShipped(one);
    const std::vector<RunResult> theirs = runShipped(other);
    ASSERT_FALSE(ours.empty());
    ASSERT_EQ(ours.size(), theirs.size());
    for (std::size_t i = 0; i < ours.size(); ++i) {
      const RunResult& run = ours[i];
      const std::string arguments =
          fmt::format("{} --seed {}", reports::shellQuote(run.file), run.seed);
      ASSERT_EQ(run.file + std::to_string(run.seed),
                theirs[i].file + std::to_string(theirs[i].seed));
      ASSERT_FALSE(run.trace_hash.empty() && run.verdict != Verdict::kSkipped) << arguments;
      ASSERT_EQ(run.trace_hash, theirs[i].trace_hash)
          << arguments << ": "
          << firstDifference(fmt::format("{} {}", one, arguments),
                             fmt::format("{} {}", other, arguments));
      EXPECT_EQ(run.stats, theirs[i].stats) << arguments;
    }
  }

  std::string firstDifference(const std::string& one, const std::string& other) {
    shell(fmt::format("{} --trace one; {} --trace other", one, other));
    std::ifstream ours(path("one"));
    std::ifstream theirs(path("other"));
    for (std::size_t number = 1; ours || theirs; ++number) {
      std::string our_line;
      std::string their_line;
      std::getline(ours, our_line);
      std::getline(theirs, their_line);
      if (our_line == their_line) continue;
      return fmt::format("event {} differs:\n  {}\n  {}", number, our_line, their_line);
    }
    return "alone, the two runs agree; so one depended on the runs before it";
  }

 private:
  std::vector<RunResult> runShipped(const std::string& command) {
    shell(fmt::format("rm -rf out; {} | xargs -0 {} --seeds 1..2", kListShippedScenarios, command));
    EXPECT_TRUE(printed("results: "));
    return results().runs;
  }
};

TEST_F(DeterminismTest, ChildrenAndOneProcessAgree) {
  compare(kCommand + " run --jobs 3", kCommand + " run --in-process");
}

TEST_F(DeterminismTest, TwoBuildsAgree) {
  const char* other = std::getenv("MOONQUAKE_OTHER_BUILD");
  if (other == nullptr || *other == '\0') {
    GTEST_SKIP() << "set MOONQUAKE_OTHER_BUILD to the absolute path of another build's moonquake";
  }
  compare(kCommand + " run --jobs 2", reports::shellQuote(other) + " run --jobs 1");
}

TEST_F(DeterminismTest, AMismatchNamesTheFirstEventThatDiffers) {
  write("a.yaml", kSmallScenario);
  const std::string run = kCommand + " run a.yaml";
  EXPECT_TRUE(firstDifference(run, run).starts_with("alone, the two runs agree"));
  const std::string difference = firstDifference(run, run + " --set workload/0/size=1");
  EXPECT_TRUE(difference.starts_with("event ") && !difference.starts_with("event 1 "))
      << difference;
}

}  // namespace
}  // namespace moonquake::cli
