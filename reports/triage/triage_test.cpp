#include "reports/triage/triage.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "reports/results/json.h"
#include "reports/triage/function_symbol.h"
#include "reports/triage/input_file.h"
#include "reports/triage/log_fixtures.h"

namespace moonquake::reports {
namespace {

using Names = std::vector<std::string>;

Failure onlyFailure(std::string_view content, bool job_failed = false) {
  const TriageFindings findings = runTriage(content, job_failed);
  EXPECT_EQ(findings.failures.size(), 1U) << content;
  return findings.failures.empty() ? Failure() : findings.failures[0];
}

Names kindsOf(const TriageFindings& findings) {
  Names kinds;
  for (const Failure& failure : findings.failures) kinds.push_back(failure.kind);
  return kinds;
}

std::string stack(const Names& frames) {
  std::string text;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    text += "    #" + std::to_string(i) + " 0x55d0 in " + frames[i] + "\n";
  }
  return text;
}

std::string asan(const std::string& what, const Names& frames) {
  return "==1==ERROR: AddressSanitizer: " + what + " on address 0x10 at pc 0x55d0\n" +
         stack(frames);
}

std::string leak(const Names& frames, const std::string& kind = "Direct") {
  return kind + " leak of 3 byte(s) in 3 object(s) allocated from:\n" + stack(frames);
}

TEST(Fixtures, AreAllListed) {
  EXPECT_EQ(inputsUnder(FIXTURES "/real").size() + inputsUnder(FIXTURES "/written").size(),
            fixtures().size());
}

TEST(Fixtures, ShareASignatureOnlyWhereTheyShareABug) {
  std::map<std::string, std::string> bugs;
  std::set<std::string> named;
  for (const LogFixture& each : fixtures()) {
    const std::vector<Failure> failures = runTriage(readFixture(each.path)).failures;
    Names unclaimed = each.expected_failures;
    std::erase_if(unclaimed, [&named](const std::string& bug) { return named.contains(bug); });
    Names found;
    for (const Failure& failure : failures) {
      // A new signature must be one of the bugs that no fixture has shown yet.
      const auto bug = std::ranges::find_if(
          unclaimed, [&](const std::string& name) { return name.starts_with(failure.kind + " "); });
      if (!bugs.contains(failure.signature) && bug != unclaimed.end()) {
        named.insert(bugs[failure.signature] = *bug);
        unclaimed.erase(bug);
      }
      found.push_back(bugs.contains(failure.signature) ? bugs[failure.signature] : failure.title);
    }
    std::ranges::sort(found);
    EXPECT_EQ(found, each.expected_failures) << each.path;
  }
}

// Existing histories hold these signatures, so a change here needs a new kSignatureVersion.
TEST(Signatures, AreThoseOfTheirVersion) {
  std::string all;
  for (const char* name :
       {"asan-leak-gcc", "asan-use-after-free-gcc", "tsan-race-gcc", "gtest-hang", "compile-gcc"}) {
    all += onlyFailure(readFixture("real/" + std::string(name) + ".log")).signature + " ";
  }
  EXPECT_EQ(all,
            "v1-376500a4eab0b029 v1-d5c9a11784231665 v1-273e7aabf9b2fc20 v1-be462122b327b45a "
            "v1-f2aa27e2d7d28b7c ");
}

TEST(Failures, NameTheProgramsOwnFramesAndTheirTest) {
  const Failure leaked = onlyFailure(readFixture("real/asan-leak-clang.log"));
  EXPECT_EQ(leaked.title, "1-byte leak in shop::wrap");
  EXPECT_EQ(leaked.frames, (Names{"shop::wrap", "shop::serve", "main"}));
  EXPECT_EQ(leaked.location, "faulty.cpp:61");
  EXPECT_TRUE(leaked.excerpt.starts_with("Direct leak of 1 byte(s)"));
  EXPECT_EQ(onlyFailure(readFixture("written/gdb-wrapped.log")).location, "roster.cpp:88");

  const TriageFindings findings = runTriage(readFixture("real/ctest-verbose.log"));
  const auto freed = std::ranges::find(findings.failures, "heap-use-after-free", &Failure::kind);
  ASSERT_NE(freed, findings.failures.end());
  EXPECT_EQ(freed->tests, Names{"Till.ReadsAFreedPrice"});
  EXPECT_EQ(freed->reproduce,
            R"(ctest --test-dir /src/shop --output-on-failure -R '^Till\.ReadsAFreedPrice$')");
  EXPECT_EQ(findings.tests_run.size(), 5U);
  EXPECT_FALSE(runTriage(readFixture("real/gtest.xml")).tests_run.contains("Good.IsSkipped"));
}

TEST(Failures, HaveTheRightOrigin) {
  EXPECT_EQ(onlyFailure(readFixture("real/link-gcc.log")).origin, FailureOrigin::kBuild);
  EXPECT_EQ(onlyFailure(readFixture("written/download-cmake.log")).origin,
            FailureOrigin::kInfrastructure);
  EXPECT_EQ(onlyFailure(readFixture("written/unrecognised.log")).origin, FailureOrigin::kProgram);
}

TEST(Failures, ALeakAtExitNamesTheTestInItsStack) {
  const std::string log = "[ RUN      ] A.B\n[       OK ] A.B (1 ms)\n" +
                          leak({"f() a.cpp:1", "ns::A_B_Test::TestBody() a_test.cpp:2"});
  EXPECT_EQ(onlyFailure(log).tests, Names{"A.B"});
}

TEST(Symbols, HaveOneSpelling) {
  const std::map<std::string, std::string> names = {
      {"void a::B<int, c::D<char> >::f<1>(std::vector<int> const&) const", "a::B::f"},
      {"static const char* a::f(T) [with T = int]", "a::f"},
      {"decltype(auto) a::f<int>(int&&)", "a::f"},
      {"decltype ({parm#1}()) a::f<int>(int)", "a::f"},
      {"a::(anonymous namespace)::B::~B()", "a::B::~B"},
      {"void (anonymous namespace)::f<int>()", "f"},
      {"a::name[abi:cxx11](int) [clone .cold]", "a::name"},
      {"a::f(int) const::{lambda(int)#2}::operator()(int) const", "a::f::lambda"},
      {"auto a::f()::'lambda0'(auto)::operator()<int>(auto) const", "a::f::lambda"},
      {"bool a::operator< <int>(B, B)", "a::operator<"},
      {"a::B::operator->() const", "a::B::operator->"},
      {"a::B::operator bool() const", "a::B::operator bool"},
      {"a::operators(int)", "a::operators"},
      {"_ZN1a1B1fEi.isra.0", "a::B::f"},
      {"work.part.0", "work"},
      {"memcpy@@GLIBC_2.14", "memcpy"},
      {"?? ()", ""},
      {"(unknown)", ""},
  };
  for (const auto& [text, name] : names) EXPECT_EQ(parseSymbol(text).name, name) << text;
}

TEST(Signatures, KeepDifferentBugsApart) {
  const std::string overflow = "heap-buffer-overflow";
  const std::string freed =
      asan("heap-use-after-free", {"a::f() a.cpp:1"}) + "freed by thread T0 here:\n";
  const std::string vector =
      "/usr/include/c++/12/bits/stl_vector.h:1: T& std::vector<T>::operator[](size_t): Assertion "
      "'__n < size()' failed.\n";
  const Names logs = {
      asan(overflow, {"a::B::f() a.cpp:1", "g() a.cpp:2"}),
      asan(overflow, {"a::C::f() a.cpp:1", "g() a.cpp:2"}),
      asan(overflow, {"a::B::f() a.cpp:1", "h() a.cpp:2"}),
      asan("double-free", {"a::B::f() a.cpp:1", "g() a.cpp:2"}),
      asan(overflow, {"a::f()::$_0::operator()() a.cpp:1", "loop() l.cpp:2"}),
      asan(overflow, {"b::f()::$_0::operator()() b.cpp:1", "loop() l.cpp:2"}),
      leak({"f()::$_0::operator()() a.cpp:1"}),
      leak({"g()::$_0::operator()() a.cpp:1"}),
      leak({"operator() a.cpp:1", "f() a.cpp:2"}),
      leak({"operator() a.cpp:1", "g() a.cpp:2"}),
      leak({"(anonymous namespace)::A::init() a.cpp:1"}),
      leak({"(anonymous namespace)::B::init() a.cpp:1"}),
      leak({"init a.cpp:1"}),
      leak({"init b.cpp:1"}),
      "a.cpp:1:2: runtime error: signed integer overflow: 9 + 2 cannot be represented\n",
      "a.cpp:1:2: runtime error: signed integer overflow: 9 * 2 cannot be represented\n",
      asan(overflow, {"A_B_Test::TestBody() t.cpp:1"}),
      asan(overflow, {"A_C_Test::TestBody() t.cpp:1"}),
      freed + stack({"free", "g() a.cpp:2"}),
      freed + stack({"free", "h() a.cpp:2"}),
      leak({"malloc", "xmalloc x.c:1", "f a.c:1"}),
      leak({"malloc", "xmalloc x.c:1", "g a.c:1"}),
      vector + asan("ABRT", {"abort", "f() a.cpp:1"}),
      vector + asan("ABRT", {"abort", "g() a.cpp:1"}),
      "a.cpp:1:2: runtime error: division by zero\n",
      "b.cpp:1:2: runtime error: division by zero\n",
      "a.cpp:1:2: runtime error: shift exponent 40 is too large for 32-bit type 'int'\n",
      "a.cpp:1:2: error: 'x' was not declared in this scope\n",
      "a.cpp:1:2: error: 'y' was not declared in this scope\n",
      "cannot sign\nProcess completed with exit code 1.\n",
      "cannot pack\nProcess completed with exit code 1.\n",
  };
  std::set<std::string> seen;
  for (const std::string& log : logs)
    EXPECT_TRUE(seen.insert(onlyFailure(log).signature).second) << log;
}

TEST(Signatures, KeepOneBugTogether) {
  const std::string header = "==1==ERROR: LeakSanitizer: detected memory leaks\n";
  const std::string f = "f() a.cpp:1";
  const std::string g = "g() a.cpp:2";
  const std::string h = "h() a.cpp:3";
  const std::vector<std::pair<std::string, std::string>> pairs = {
      {leak({f, g}), leak({f, h})},
      {header + leak({f}, "Indirect") + leak({g}, "Indirect"),
       header + leak({g}, "Indirect") + leak({f}, "Indirect")},
      {asan("SEGV", {f, "A_B_Test::TestBody() a.cpp:9"}), asan("SEGV", {f, "main b.cpp:9"})},
      {asan("SEGV", {"f a.cpp:1", "a::(anonymous namespace)::g() a.cpp:2"}),
       asan("SEGV", {"f /my files/a.cpp:1", "g /my files/a.cpp:2"})},
      {asan("stack-overflow", {h, f, g, f, g, f, g}), asan("stack-overflow", {g, f, g, f, g, f})},
      {"a.cpp:1:2: error: \u2018struct B\u2019 has no member named \u2018c\u2019\n",
       "/x/a.cpp:5:6: error: no member named 'c' in 'B'\nb.h:1:1: error: unknown type name 'D'\n"},
      {"a.cpp:1:2: fatal error: b/c.h: No such file or directory\n",
       "a.cpp:1:2: fatal error: 'b/c.h' file not found\n"},
  };
  for (const auto& [one, other] : pairs)
    EXPECT_EQ(onlyFailure(one).signature, onlyFailure(other).signature) << one;
}

TEST(Symptoms, AHangIsKeyedByItsTestAndNotByItsStack) {
  const std::string began = "[ RUN      ] Till.Hangs\n";
  const std::string hang = onlyFailure(began).signature;
  EXPECT_EQ(
      onlyFailure(began + "*** SIGTERM (@0x0) received by PID 1; stack trace: ***\n @ 0x55d0 f()\n")
          .signature,
      hang);
  EXPECT_EQ(onlyFailure(began + "Process completed with exit code 124.\n").signature, hang);
  EXPECT_EQ(
      onlyFailure("[ RUN      ] Till.Hangs\n[       OK ] Till.Hangs (1 ms)\n" + began).signature,
      hang);
  const Failure inner = onlyFailure("1/1 Test #1: all_tests ....***Timeout   3.02 sec\n" + began +
                                    asan("ABRT", {"f() a.cpp:1"}));
  EXPECT_EQ(inner.signature, hang);
  EXPECT_EQ(inner.tests, (Names{"Till.Hangs", "all_tests"}));
}

TEST(Symptoms, OnlyASanitizerCountsInATestThatPasses) {
  const std::string log =
      "    Start 1: T\n1: a.cpp:1:2: error: expected\n1: [ RUN      ] A.B\n"
      "1: a.cpp:1:2: runtime error: division by zero\n1/1 Test #1: T ....   Passed    0.08 sec\n";
  EXPECT_EQ(onlyFailure(log).kind, "undefined-behavior");
}

TEST(Symptoms, ALogAndItsJunitFileCompleteEachOther) {
  Triage triage;
  triage.read(FIXTURES "/real/ctest-quiet.log");
  triage.read(FIXTURES "/real/ctest.xml");
  EXPECT_EQ(kindsOf(triage.finish()),
            (Names{"test-failure", "hang", "crash", "heap-use-after-free"}));
}

TEST(Symptoms, AreSeparatedFromRootCauses) {
  const auto ended = [](int status) {
    return "Process completed with exit code " + std::to_string(status) + ".\n";
  };
  const std::string began = "[ RUN      ] A.B\n";
  const std::string failed = began + "[  FAILED  ] A.B (1 ms)\n";
  const std::string assertion = "a.cpp:4: void f(): Assertion `n < 3' failed.\n";
  const std::string download = "curl: (28) Operation timed out\n";
  const std::vector<std::pair<std::string, Names>> cases = {
      {failed + ended(1), {"test-failure"}},
      {failed + ended(124), {"test-failure", "timeout"}},
      {failed + ended(134), {"test-failure", "crash"}},
      {failed + ended(143), {"test-failure", "killed"}},
      {leak({"f() a.cpp:1"}) + ended(134), {"leak"}},
      {leak({"f() a.cpp:1"}) + ended(139), {"leak", "crash"}},
      {assertion + ended(134), {"assertion"}},
      {began + ended(1), {"crash"}},
      {began + "a.cpp:1: Failure\nAddressSanitizer: 1 byte(s) leaked\n" + leak({"f() a.cpp:1"}),
       {"leak"}},
      {began + "[       OK ] A.B (1 ms)\n" + began + assertion, {"assertion"}},
      {"a.cpp:1: Failure\n[  FAILED  ] A: SetUpTestSuite or TearDownTestSuite\n", {"test-failure"}},
      {"a.cpp:1: Failure\nFailed\n", {"test-failure"}},
      {began + "a.cpp:1: Failure\n  Which is: \"No space left on device\"\n", {"test-failure"}},
      {download + ended(28), {"download"}},
      {download + "ValueError: bad shape\n" + ended(1), {"unrecognised"}},
      {"curl: (7) Failed to connect to localhost port 80\n", {}},
      {"a.cpp:1:2: error: 'x' is unknown\nb.cpp:1:2: error: 'y' is unknown\n",
       {"compile-error", "compile-error"}},
      {"{}\n{\"runs\": [1]}\n" + assertion, {"assertion"}},
  };
  for (const auto& [log, kinds] : cases) EXPECT_EQ(kindsOf(runTriage(log)), kinds) << log;
  EXPECT_EQ(onlyFailure(leak({" (/bin/shop+0x10)"})).title,
            "1-byte leak in code that has no symbols");
}

TEST(FailedJobs, AreReportedWithTheirLastLinesIfNothingIsRecognised) {
  std::string log;
  for (int i = 0; i < 50; ++i) log += "03:04:05 step " + std::to_string(i) + "\n";
  EXPECT_TRUE(runTriage(log).failures.empty());
  const Failure failure = onlyFailure(log, true);
  EXPECT_EQ(failure.kind, "unrecognised");
  EXPECT_TRUE(failure.excerpt.starts_with("step 30\n") && failure.excerpt.ends_with("\nstep 49"));
  EXPECT_EQ(onlyFailure(log + "Process completed with exit code 1.").kind, "unrecognised");
  EXPECT_EQ(onlyFailure(log + "ste", true).origin, FailureOrigin::kInfrastructure);
  EXPECT_EQ(onlyFailure("cannot sign\n" + log.substr(0, 16), true).title,
            "an unrecognised failure in job.log: cannot sign");
  EXPECT_EQ(onlyFailure("", true).kind, "unrecognised");
  EXPECT_EQ(onlyFailure(readFixture("real/assert.log"), true).kind, "assertion");
}

TEST(Limits, SignaturesPastTheLimitAreCounted) {
  std::string log;
  for (int i = 0; i < 1005; ++i) log += "[  FAILED  ] A.T" + std::to_string(i) + " (0 ms)\n";
  const TriageFindings findings = runTriage(log);
  ASSERT_EQ(findings.failures.size(), 1001U);
  EXPECT_EQ(findings.failures.back().kind, "too-many");
  EXPECT_EQ(findings.failures.back().count, 5U);
}

TEST(JunitReader, AFailureIsFoundHoweverItsWriterWrapsIt) {
  const std::string test = R"(<testcase name="a"><failure message="x"/></testcase>)";
  for (const std::string& xml :
       {"<?xml version=\"1.0\"?>\n<!DOCTYPE testsuite>\n<testsuite>" + test + "</testsuite>",
        "<testrun name=\"all\"><testsuite>" + test + "</testsuite></testrun>", test,
        "<report><meta>x</meta><testsuite>" + test + "</testsuite></report>",
        std::string(R"(<j:testsuite><j:testcase name="a"><j:error/></j:testcase></j:testsuite>)"),
        std::string(R"(<testsuite name="a" tests="0"><error message="set-up"/></testsuite>)")}) {
    EXPECT_EQ(onlyFailure(xml).tests, Names{"a"}) << xml;
  }
}

TEST(JunitReader, ACutFileGivesWhatItHoldsAndSaysSo) {
  const std::string xml = readFixture("real/gtest.xml");
  EXPECT_EQ(kindsOf(runTriage(xml.substr(0, xml.find("Small/Coins")))),
            (Names{"test-failure", "damaged-file"}));
}

reports::RunResult failedRun(const std::string& scenario, std::vector<Violation> violations,
                             const std::string& output = "") {
  return {.scenario = scenario,
          .verdict = Verdict::kFail,
          .violations = std::move(violations),
          .output = output,
          .replay = "moonquake run " + scenario};
}

std::string campaign(std::vector<reports::RunResult> runs) {
  return toJson(CampaignResults{.runs = std::move(runs)});
}

TEST(Campaigns, AViolationIsKeyedByWhatBroke) {
  const std::vector<std::array<std::string, 3>> equivalent = {
      {"integrity",
       "at 0.1 s, task 1 read COMPLETED, but b slot 0 held damaged bytes at offset 7\nx",
       "at 2.5 s, task 99 read COMPLETED, but decode-2 local buffer 3 held the filler of p's "
       "registration 1 at offset 0 (meant for offset 8)"},
      {"integrity", "at 0.1 s, a batch read COMPLETED, but its task 1 had not",
       "at 0.2 s, a batch read COMPLETED, but its task 20 had not"},
      {"finality",
       "at 1 s, b slot 3 held task 212's bytes at offset 0, after task 230 had completed there",
       "at -0.1 s, decode slot 0 held task 1's bytes at offset 9, after task 2 had completed "
       "there"},
      {"freshness",
       "at 1 s, a's openSegment of b, called at 0.9 s, showed a buffer that was gone by then",
       "at 2 s, left's openSegment of right, called at 1.5 s, showed a buffer that was gone by "
       "then"},
      {"notification", "at 1 s, the notification of batch 1 of a -> b arrived a second time",
       "at 1 s, the notification of batch 8 of p -> d-1 (flow 2) arrived a second time"},
      {"leak", "at 1 s, a's engine was destroyed, and left behind QPs: 1",
       "at 1 s, hub's engine was destroyed, and left behind QPs: 4, CQs: 1"},
      {"leak", "at 1 s, a held 40 timers; its peers and flows account for 30 at the very most",
       "at 1 s, hub held 90 timers; its peers and flows account for 80 at the very most"},
      {"crash", "at 1 s, a was lost: it stopped answering",
       "at 2 s, hub-1 was lost: it stopped answering"},
      {"leak", "at 1 s, as a exited, a descriptor was open",
       "at 2 s, as b exited, a descriptor was open"},
      {"crash", "no end after 5m of wall time; if", "no end after 20s of wall time; if"},
  };
  std::set<std::string> seen;
  for (const auto& [promise, one, other] : equivalent) {
    const Failure failure = onlyFailure(
        campaign({failedRun("x", {{promise, one}}),
                  failedRun("y", {{promise, other}, {"expect", "failed is 1; expected 0"}})}));
    EXPECT_EQ(failure.tests, (Names{"x", "y"}));
    EXPECT_EQ(failure.reproduce, "moonquake run x");
    EXPECT_TRUE(seen.insert(failure.signature).second) << one;
  }
}

TEST(Campaigns, AnExpectationIsItsScenariosOwn) {
  const TriageFindings findings = runTriage(campaign(
      {failedRun("x", {{"expect", "stall is 900ms; expected <= 50ms"}}),
       failedRun("x", {{"expect", "in flow 2, between 1s and 2s, stall is 1.5s; expected < 1s"}}),
       failedRun("x", {{"expect", "completed is 1; expected >= 5"}}),
       failedRun("y", {{"expect", "completed is 1; expected >= 5"}})}));
  ASSERT_EQ(findings.failures.size(), 3U);
  EXPECT_EQ(findings.failures[0].count, 2U);
}

TEST(Campaigns, ASimulatedSeedIsTheBestWayToReproduce) {
  const std::string report = leak({"f() a.cpp:1"});
  Triage triage;
  triage.read("tests.log", "1/1 Test #1: T ....***Failed    0.08 sec\n" + report);
  triage.read("results.json", campaign({failedRun("x --seed 1 --mode live", {}, report),
                                        failedRun("x --seed 2", {}, report)}));
  EXPECT_EQ(triage.finish().failures.at(0).reproduce, "moonquake run x --seed 2");
}

TEST(Campaigns, ASanitizersReportHasTheSignatureOfTheSameInALog) {
  const std::string report = readFixture("real/asan-leak-clang.log");
  const TriageFindings findings = runTriage(campaign({failedRun(
      "x", {{"leak", "AddressSanitizer: 1 byte(s) leaked in 1 allocation(s)."}}, report)}));
  ASSERT_EQ(findings.failures.size(), 1U);
  EXPECT_EQ(findings.failures[0].signature, onlyFailure(report).signature);
  EXPECT_EQ(findings.failures[0].reproduce, "moonquake run x");
  EXPECT_EQ(findings.campaigns.at(0).runs.at(0).output, "");
}

TEST(Campaigns, ALiveNodesExitIsReportedOnceLikeASimulatedRuns) {
  const std::string report = readFixture("real/asan-leak-clang.log");
  const Violation leaked = {"leak", "at 1 s, as b exited, AddressSanitizer: 1 byte(s) leaked"};
  EXPECT_EQ(onlyFailure(campaign({failedRun("x", {leaked}, report)})).signature,
            onlyFailure(report).signature);
  const Violation overtaken = {"crash", "at 1 s, b was lost: ==12==ERROR: LeakSanitizer: leaks"};
  EXPECT_EQ(onlyFailure(campaign({failedRun("x", {overtaken}, report)})).kind, "leak");
  const Violation killed = {"crash", "at 1 s, b was lost: the process died of signal 9 (Killed)"};
  EXPECT_EQ(onlyFailure(campaign({failedRun("x", {killed})})).kind, "killed");
}

TEST(Campaigns, CrashesWithNoSanitizerAreToldApartByTheirStacks) {
  const auto crash_in = [](const std::string& function) {
    return failedRun(
        "x", {{"crash", "the process died of signal 11 (Segmentation fault)"}},
        "SIGSEGV in thread \"network\":\n    #0 0x55d7a0 in " + function +
            " (bin/moonquake+0x7a0)\n    #1 0x55d8b0 in shop::run() (bin/moonquake+0x8b0)\n\n");
  };
  const TriageFindings findings =
      runTriage(campaign({crash_in("shop::Till::open()"), crash_in("shop::wrap(int)")}));
  ASSERT_EQ(findings.failures.size(), 2U);
  EXPECT_EQ(findings.failures[0].frames.at(1), "shop::run");
}

TEST(Campaigns, AHungRunIgnoresTheStackOfItsAbort) {
  const Violation hang = {"crash", "no end after 5m of wall time"};
  EXPECT_EQ(onlyFailure(campaign({failedRun("x", {hang}, asan("ABRT", {"f() a.cpp:1"})),
                                  failedRun("x", {hang}, asan("ABRT", {"g() a.cpp:1"}))}))
                .kind,
            "hang");
}

TEST(Campaigns, OnlyRunsWithAVerdictCount) {
  const TriageFindings findings =
      runTriage(campaign({{.scenario = "demands", .violations = {{"integrity", "x"}}},
                          {.scenario = "idle", .verdict = Verdict::kInconclusive},
                          {.scenario = "live", .verdict = Verdict::kSkipped}}));
  EXPECT_TRUE(findings.failures.empty());
  EXPECT_EQ(findings.tests_run, std::set<std::string>{"demands"});
}

}  // namespace
}  // namespace moonquake::reports
