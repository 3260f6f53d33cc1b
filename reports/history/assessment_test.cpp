// Tests failure classification, known failures, the Markdown summary and the JSON output.
#include "reports/history/assessment.h"

#include <sqlite3.h>

#include <random>

#include "reports/history/history_fixture.h"
#include "reports/history/summary.h"

namespace moonquake::reports {
namespace {

using testing::IsNotSubstring;
using testing::IsSubstring;

/// Returns a leg's findings for the one-character code of a night.
TriageFindings findingsOf(char night) {
  TriageFindings findings = tested();
  switch (night) {
    case 'x':
      return tested({leak()});
    case 'b':
      return untested({compileError()});
    case 'd':
      return untested({failedDownload()});
    case 'e':  // The log shows neither a test nor a failure.
      return untested();
    case '0':  // There is no input.
      return {};
    case 'u':  // The leak's test did not run.
      findings.tests_run = {"Lane.Fences"};
      break;
    case 'i':
      findings.campaigns = {{.interrupted = true}};
      break;
    case 's':
      findings.campaigns = {{.shard = "1/2"}};
      break;
    default:
      break;
  }
  return findings;
}

class AssessmentTest : public HistoryFixture {
 protected:
  /// Takes a string for each leg, with one character for each night: a code of findingsOf, '.' for
  /// a pass, '=' for a pass at the previous night's commit, or ' ' if nothing was recorded.
  CiRunAssessment recordNights(const std::vector<std::string>& legs) const {
    std::filesystem::remove(path_);
    History history(path_, History::OpenMode::kWrite);
    for (int night = 1; night <= std::ssize(legs.front()); ++night) {
      for (std::size_t leg = 0; leg < legs.size(); ++leg) {
        const char code = legs[leg].at(night - 1);
        LegKey run = legKey(night, "leg" + std::to_string(leg));
        if (code == '=') run.commit = legKey(night - 1, "").commit;
        if (code != ' ') history.record(run, findingsOf(code));
      }
    }
    return assess(history);
  }

  /// Returns the failure's class, its status, the run that first saw it, and its range of commits.
  std::string assessmentText(const std::vector<std::string>& legs,
                             const Failure& failure = leak()) const {
    for (const FailureAssessment& one : recordNights(legs).failures) {
      if (one.failure.signature != failure.signature) continue;
      return std::string(toString(one.failure_class)) + " " + std::string(toString(one.status)) +
             " " + one.first_seen.id + " " + one.last_good.commit + ".." + one.first_bad.commit;
    }
    return "never seen";
  }

  /// Renders the Markdown with GitHub's parser, and removes the contents of code elements. The
  /// result is empty if cmark-gfm is not installed.
  std::string htmlStructureOf(const std::string& markdown) const {
    std::ofstream(folder_ + "/page.md", std::ios::binary) << markdown;
    const std::string command = "cd '" + folder_ +
                                "' && cmark-gfm --unsafe -e autolink -e table -e strikethrough"
                                " -e tasklist page.md > page.html";
    if (std::system(command.c_str()) != 0) return "";
    std::string html = bytesOf(folder_ + "/page.html");
    for (std::size_t at = 0; (at = html.find("<code", at)) != std::string::npos; ++at) {
      html.replace(at, html.find("</code>", at) - at, "<code>");
    }
    return html;
  }
};

/// Extracts one value from JSON text, using a different parser from the one that wrote it.
std::string valueAt(const std::string& json, const char* path) {
  sqlite3* connection = nullptr;
  sqlite3_open(":memory:", &connection);
  char* query = sqlite3_mprintf("SELECT ifnull(%Q ->> %Q, json_type(%Q, %Q))", json.c_str(), path,
                                json.c_str(), path);
  std::string value = "missing";
  const auto keep = [](void* out, int, char** columns, char**) {
    if (columns[0] != nullptr) *static_cast<std::string*>(out) = columns[0];
    return 0;
  };
  EXPECT_EQ(sqlite3_exec(connection, query, keep, &value, nullptr), SQLITE_OK);
  sqlite3_free(query);
  sqlite3_close(connection);
  return value;
}

TEST_F(AssessmentTest, FollowsAFailureThroughTheNights) {
  EXPECT_EQ(assessmentText({"x"}), "unknown new 1 ..c1");
  EXPECT_EQ(assessmentText({"..x"}), "unknown new 3 c2..c3");
  EXPECT_EQ(assessmentText({".xx"}), "deterministic recurring 2 c1..c2");
  EXPECT_EQ(assessmentText({".xx."}), "deterministic fixed 2 c1..c2");
  EXPECT_EQ(assessmentText({".xx..x"}), "flaky regressed 2 c5..c6");
  EXPECT_EQ(assessmentText({"x="}), "flaky recurring 1 ..c1");
  EXPECT_EQ(assessmentText({"x.x...."}), "flaky recurring 1 c2..c3");
  EXPECT_EQ(assessmentText({"x.x....."}), "flaky fixed 1 c2..c3");
}

TEST_F(AssessmentTest, JudgesAFailureByItsOwnLegs) {
  EXPECT_EQ(assessmentText({".xx", "..."}), "deterministic recurring 2 c1..c2");
  EXPECT_EQ(assessmentText({"x", "x"}), "unknown new 1 ..c1");
  EXPECT_EQ(assessmentText({"xxx", "x.x"}), "deterministic recurring 1 ..c1");
  EXPECT_EQ(assessmentText({"xx.", "xx "}), "deterministic recurring 1 ..c1");
  EXPECT_EQ(assessmentText({"xx. ", "xx ."}), "deterministic fixed 1 ..c1");
}

TEST_F(AssessmentTest, ALegThatDidNotRunIsNotAPass) {
  for (const char gap : std::string(" 0ebdis")) {
    SCOPED_TRACE(std::string("a night of '") + gap + "'");
    EXPECT_EQ(assessmentText({{'.', gap, 'x', gap, 'x', gap}, "......"}),
              "deterministic recurring 3 c1..c3");
    EXPECT_TRUE(assess(reader()).incomplete());
    EXPECT_PRED_FORMAT2(IsNotSubstring, "`leg0` passed", markdownSummary(assess(reader())));
    EXPECT_EQ(reader().totals().legs.at(0).last_success, legKey(1, "").time);
  }
  EXPECT_FALSE(recordNights({"x.", ".."}).incomplete());
}

TEST_F(AssessmentTest, ALegThatNeverNamesPassingTestsCanStillPass) {
  TriageFindings failures_only = untested({leak()});
  failures_only.tests_run = {"Endpoint.HasNoQps"};
  record(legKey(1, "asan"), failures_only);
  record(legKey(2, "asan"), {});
  EXPECT_EQ(assess(reader()).failures.at(0).status, FailureStatus::kRecurring);
  record(legKey(3, "asan"), untested());
  EXPECT_EQ(assess(reader()).failures.at(0).status, FailureStatus::kFixed);
}

TEST_F(AssessmentTest, ATestThatDidNotRunIsNotAPass) {
  EXPECT_EQ(assessmentText({".uxuxu"}), "deterministic recurring 3 c1..c3");
  EXPECT_PRED_FORMAT2(IsSubstring, "so red since then, when its test landed (`c2..c3`)",
                      markdownSummary(recordNights({"uuxx"})));
}

TEST_F(AssessmentTest, OtherSeedsDoNotFixASeededFailure) {
  int night = 0;
  const auto after = [&](std::uint64_t seed, Verdict verdict, const char* mode = "sim") {
    TriageFindings findings = verdict == Verdict::kFail ? tested({leak()}) : tested();
    findings.campaigns = {
        {.runs = {{.scenario = leak().tests[0], .seed = seed, .mode = mode, .verdict = verdict}}}};
    record(legKey(++night, "asan"), findings);
    return assess(reader()).failures.at(0).status;
  };
  EXPECT_EQ(after(7, Verdict::kFail), FailureStatus::kNew);
  EXPECT_EQ(after(8, Verdict::kPass), FailureStatus::kRecurring);
  EXPECT_EQ(after(7, Verdict::kPass, "live"), FailureStatus::kRecurring);
  EXPECT_EQ(after(7, Verdict::kPass), FailureStatus::kFixed);
}

TEST_F(AssessmentTest, ACrashSaysNothingOfAFailureThatHasNoTest) {
  Failure at_exit = leak();
  at_exit.tests.clear();
  record(legKey(1, "asan"), untested({at_exit}));
  record(legKey(2, "asan"), untested({{.signature = "v1-00000000000000dd", .kind = "crash"}}));
  record(legKey(3, "asan"), untested({at_exit}));
  EXPECT_EQ(assess(reader()).failures.at(0).failure_class, FailureClass::kDeterministic);
}

TEST_F(AssessmentTest, ForgetsADeletedTestOrLegAfterFourteenRuns) {
  for (const std::size_t runs : {13, 14}) {
    const std::string expected = runs == 14 ? "unknown fixed 1 ..c1" : "unknown recurring 1 ..c1";
    EXPECT_EQ(assessmentText({"x" + std::string(runs, 'u')}), expected);
    EXPECT_EQ(assessmentText({"x" + std::string(runs, '.'), "x" + std::string(runs, ' ')}),
              expected);
    EXPECT_EQ(assessmentText({std::string(runs + 1, '.'), "x" + std::string(runs, ' ')}), expected);
  }
}

TEST_F(AssessmentTest, BuildsAndInfrastructureKeepTheirClass) {
  EXPECT_EQ(assessmentText({".bb"}, compileError()), "build recurring 2 c1..c2");
  EXPECT_EQ(assessmentText({".bd"}, compileError()), "build recurring 2 c1..c2");
  EXPECT_EQ(assessmentText({".bx"}, compileError()), "build fixed 2 c1..c2");
  EXPECT_EQ(assessmentText({"d.d"}, failedDownload()), "infrastructure regressed 1 c2..c3");
}

TEST_F(AssessmentTest, SummarisesEachLeg) {
  recordThreeNights();
  const std::string summary = markdownSummary(assess(reader()));
  EXPECT_EQ(summary.substr(0, summary.find("\n## ")),
            "# Failures in run `3` at `c3`: 2 new, 1 recurring\n\n"
            "- `asan` has a deterministic failure, `1-byte leak in Endpoint::construct`, with the "
            "same signature as in run `2`, so red since then (`c1..c2`).\n"
            "- `release` has a failure of infrastructure, not of the code, `a download timed out`, "
            "new in this run.\n"
            "- `tsan` has a broken build, `lane.cpp: no member named 'fence'`, new in this run "
            "(`c2..c3`).\n");
  for (const Failure& failure : {leak(), compileError(), failedDownload()}) {
    EXPECT_PRED_FORMAT2(IsSubstring, "```sh\n" + failure.reproduce + "\n```", summary);
  }
}

TEST_F(AssessmentTest, AssessesAnEarlierRunAsItWasThen) {
  recordThreeNights();
  EXPECT_FALSE(assess(reader(), "1").failed());
  const CiRunAssessment second = assess(reader(), "2");
  ASSERT_EQ(second.failures.size(), 1U);
  EXPECT_EQ(second.failures[0].status, FailureStatus::kNew);
  EXPECT_TRUE(second.failed());
  EXPECT_EQ(errorOf([&] { assess(reader(), "4"); }), path_ + ": no leg of run \"4\" is recorded");
}

TEST_F(AssessmentTest, ReportsAFixOnce) {
  const CiRunAssessment fixed = recordNights({"xx."});
  EXPECT_FALSE(fixed.failed());
  EXPECT_PRED_FORMAT2(IsSubstring, "fixed as of run `3` at `c3`", markdownSummary(fixed));
  EXPECT_EQ(markdownSummary(recordNights({"xx.."})),
            "# Failures in run `4` at `c4`: none\n\n- `leg0` passed: 2 tests.\n");
}

TEST_F(AssessmentTest, LooksUpFindingsWithoutRecordingThem) {
  recordNights({".xx."});
  const History history = reader();
  const CiRunAssessment found = assess(untested({compileError(), leak()}), &history);
  ASSERT_EQ(found.failures.size(), 2U);
  EXPECT_EQ(found.failures[0].failure_class, FailureClass::kBuild);
  EXPECT_EQ(found.failures[1].status, FailureStatus::kRegressed);
  EXPECT_EQ(found.failures[1].first_seen.id, "2");
  // The commits that first introduced the failure are not the ones that brought it back.
  EXPECT_PRED_FORMAT2(IsNotSubstring, "..", markdownSummary(found));
  EXPECT_PRED_FORMAT2(IsSubstring, "It went away, and is back.", markdownSummary(found));
}

TEST_F(AssessmentTest, PrintsJson) {
  recordThreeNights();
  const std::string json = toJson(assess(reader()), true);
  const std::vector<std::pair<const char*, const char*>> values = {
      {"$.version", "1"},
      {"$.run", "3"},
      {"$.legs[2]", R"({"name":"tsan","outcome":"broken","signatures":["v1-00000000000000bb"]})"},
      {"$.failures[0].class", "build"},
      {"$.failures[1].class", "infrastructure"},
      {"$.failures[2].signature", "v1-00000000000000aa"},
      {"$.failures[2].kind", "leak"},
      {"$.failures[2].frames", R"(["Endpoint::construct","connect"])"},
      {"$.failures[2].files", R"(["asan.log"])"},
      {"$.failures[2].class", "deterministic"},
      {"$.failures[2].status", "recurring"},
      {"$.failures[2].first_seen", "2"},
      {"$.failures[2].last_good_commit", "c1"},
      {"$.failures[2].known", "null"},
      {"$.failures[3]", "missing"}};
  for (const auto& [path, value] : values) EXPECT_EQ(valueAt(json, path), value) << path;
  EXPECT_PRED_FORMAT2(IsSubstring, "It appeared in `c1..c2`.",
                      valueAt(json, "$.failures[2].markdown"));

  const std::string alone = toJson(assess(tested({leak()}), nullptr));
  EXPECT_EQ(valueAt(alone, "$.failures[0].class"), "unknown");
  EXPECT_EQ(valueAt(alone, "$.failures[0].first_seen"), "null");
  EXPECT_EQ(valueAt(toJson({}), "$.failures"), "[]");
}

TEST_F(AssessmentTest, AKnownFailureIsSuppressedUntilItExpires) {
  const KnownFailure known = {leak().signature, "https://example.org/issues/7", "2027-01-31"};
  KnownFailure expired = known;
  expired.expired = true;

  CiRunAssessment assessment = recordNights({"xx"});
  markKnown(assessment, {&known, 1});
  EXPECT_FALSE(assessment.failed());
  EXPECT_PRED_FORMAT2(IsSubstring, ": 1 known\n", markdownSummary(assessment));
  EXPECT_PRED_FORMAT2(IsSubstring, "known until 2027-01-31: <https://example.org/issues/7>",
                      markdownSummary(assessment));

  markKnown(assessment, {&expired, 1});
  EXPECT_TRUE(assessment.failed());
  EXPECT_PRED_FORMAT2(IsSubstring, "expired on 2027-01-31", markdownSummary(assessment));
  EXPECT_EQ(valueAt(toJson(assessment), "$.failures[0].known.expired"), "1");

  assessment = assess(tested({leak(), compileError()}), nullptr);
  markKnown(assessment, {&known, 1});
  EXPECT_TRUE(assessment.failed());
}

/// Returns an assessment with `text` in every field that a log or a user can fill.
CiRunAssessment assessmentWithText(const std::string& text) {
  const FailureAssessment assessed{
      .failure =
          {text, text, FailureOrigin::kProgram, text, {text}, {text}, text, {text}, text, text},
      .status = FailureStatus::kRecurring,
      .first_seen = {text, text},
      .last_seen = {text, text},
      .previously_seen = {text, text},
      .last_good = {text, "good" + text},
      .first_bad = {text, text},
      .legs = {text}};
  FailureAssessment suppressed = assessed;
  suppressed.known = {text, "https://example.org", "2027-01-31", text};
  return {{text, text}, {{text, LegOutcome::kFailed, 1, 0, 0, {text}}}, {assessed, suppressed}};
}

TEST_F(AssessmentTest, HostileTextStaysTextInMarkdown) {
  const std::string harmless = htmlStructureOf(markdownSummary(assessmentWithText("x")));
  if (harmless.empty()) GTEST_SKIP() << "cmark-gfm is not installed";
  const std::vector<std::string> fragments = {"`",
                                              "``",
                                              "\n```\n",
                                              "\n~~~\n",
                                              "\r```\r",
                                              std::string(200, '`'),
                                              "\n",
                                              "\n\n",
                                              " ",
                                              "\\",
                                              "|",
                                              "# ",
                                              "- [ ] ",
                                              "**",
                                              "<script>",
                                              "<!--",
                                              "@name",
                                              "&lt;",
                                              "[a](b)",
                                              "![a](b)",
                                              "\xff",
                                              "\x1b[1m",
                                              "https://example.org",
                                              {'\0'}};
  std::mt19937 random(1);
  std::string pages;
  std::string expected;
  for (int round = 0; round < 300; ++round) {
    std::string text;
    for (auto count = 1 + random() % 6; count > 0; --count)
      text += fragments[random() % fragments.size()];
    pages += markdownSummary(assessmentWithText(text)) + "\n";
    expected += harmless;
  }
  EXPECT_TRUE(htmlStructureOf(pages) == expected);
}

TEST_F(AssessmentTest, TextIsNeverAWorkflowCommand) {
  const std::string text = "::error::a\n \t::add-mask::b\n\u00a0::debug::c\r::group::d ##[error]e";
  const std::string summary = markdownSummary(assessmentWithText(text));
  for (const char* command : {"\n::", "\t::", "\n\u00a0::", "\r", "##["}) {
    EXPECT_PRED_FORMAT2(IsNotSubstring, command, summary);
  }
  const std::string json = toJson(assessmentWithText(text), true);
  EXPECT_PRED_FORMAT2(IsNotSubstring, "##[", json);
  EXPECT_EQ(valueAt(json, "$.failures[0].title"), text);
}

TEST_F(AssessmentTest, AFloodOfFailuresStillFitsAnIssue) {
  TriageFindings flood;
  for (int i = 0; i < 1'000; ++i) {
    flood.failures.push_back(leak());
    flood.failures.back().title = "failure " + std::to_string(i);
    flood.failures.back().excerpt = std::string(3'000, 'x');
  }
  const std::string summary = markdownSummary(assess(flood, nullptr));
  EXPECT_LT(summary.size(), 65'536U);
  for (const char* part : {": 1000 new\n", "### `failure 0`", "- `failure 100`", "did not fit"}) {
    EXPECT_PRED_FORMAT2(IsSubstring, part, summary);
  }
  EXPECT_LT(markdownIssue(assessmentWithText(std::string(100'000, 'x')).failures[1]).size(),
            30'000U);
}

}  // namespace
}  // namespace moonquake::reports
