// Tests the page as a reader sees it: opened from a file, in Chromium.
#include "reports/html/html.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "reports/html/testing/headless_browser.h"
#include "reports/merge/merge.h"

namespace moonquake::reports {
namespace {

using Json = HeadlessBrowser::Json;

/// Returns a run with one second of traffic, which stops while b is killed and breaks a promise
/// when b returns.
RunResult failedRun(const std::string& scenario, std::uint64_t seed) {
  RunResult run{.scenario = scenario,
                .seed = seed,
                .verdict = Verdict::kFail,
                .trace_hash = "0123456789abcdef",
                .violations = {{"finality", "a late write\nits story"}},
                .events = {"0.400000 s b: fault {do: kill, node: b}"},
                .stats = {.submitted = 100, .completed = 80},
                .replay = "moonquake run x.yaml --seed " + std::to_string(seed) + " --set a=b",
                .timeline = {.start = -0.001, .healing = 1, .end = 1, .violation_times = {0.6}}};
  run.timeline.lanes = {{"a", {}, {}, {{"failover", {{0.405, 0.405}}}}},
                        {"b", {{"down", {{0.4, 0.6}}}}, {{"{do: kill, node: b}", {{0.4, 0.6}}}}}};
  for (int i = 1; i <= 100; ++i) {
    const bool down = i > 40 && i <= 60;
    run.timeline.buckets.push_back(down ? TrafficBucket{i / 100.0}
                                        : TrafficBucket{i / 100.0, 1, 0, 20'000, 5000, 5000});
  }
  return run;
}

RunResult passedRun(const std::string& scenario, std::uint64_t seed) {
  return {.scenario = scenario, .seed = seed};
}

class ReportPageTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    try {
      browser.emplace(folder_ + "/profile");
    } catch (const HeadlessBrowser::NotInstalled&) {
      GTEST_SKIP() << "there is no chromium in PATH; `ci/install browser` installs it";
    }
  }

  void TearDown() override {
    if (browser) {
      EXPECT_EQ(browser->problems(), std::vector<std::string>());
    }
    browser.reset();
    std::error_code ignored;  // Chromium's helpers may still be writing there.
    std::filesystem::remove_all(folder_, ignored);
  }

  /// Returns the page's size.
  std::size_t open(const std::vector<CampaignResults>& parts, const std::string& fragment = "",
                   const std::vector<BenchmarkTrend>& trends = {}) {
    const std::string page = toHtml(merge(parts), trends);
    std::ofstream(folder_ + "/index.html") << page;
    browser->open("file://" + folder_ + "/index.html" + fragment);
    return page.size();
  }

  /// Evaluates `expression` for each matching element, which it can refer to as `element`.
  Json evaluateEach(const std::string& selector, const std::string& expression) {
    return browser->evaluate("[...document.querySelectorAll(" + Json(selector).dump() +
                             ")].map((element) => " + expression + ")");
  }

  /// Returns the text of the matching elements, joined with "|".
  std::string text(const std::string& selector) {
    std::string all;
    for (const Json& one :
         evaluateEach(selector, R"(element.textContent.replaceAll("\u00a0", " "))")) {
      all += (all.empty() ? "" : "|") + one.get<std::string>();
    }
    return all;
  }

  void clickLink(const std::string& link) {
    browser->evaluate(
        "new Promise((done) => { onhashchange = () => done(); document.querySelector(" +
        Json(link).dump() + ").click(); })");
  }

  void press(const std::string& key) {
    browser->call("Input.dispatchKeyEvent", {{"type", "keyDown"}, {"key", key}});
  }

  void setWidth(int width) {
    browser->call("Emulation.setDeviceMetricsOverride",
                  {{"width", width}, {"height", 800}, {"deviceScaleFactor", 1}, {"mobile", false}});
  }

  bool fitsTheWindow() {
    return browser->evaluate("document.documentElement.scrollWidth <= innerWidth");
  }

  std::optional<HeadlessBrowser> browser;

 private:
  std::string folder_ = testing::TempDir() + "moonquake-XXXXXX";
};

TEST_F(ReportPageTest, PlotsBenchmarksByCommitAndNamesASlowdownsRange) {
  std::vector<BenchmarkTrend> trends;
  int night = 0;
  for (const double ratio : {2.0, 2.02, 1.98, 2.0, 1.0, 1.01}) {
    const BuildIdentity build{.commit = "c" + std::to_string(++night), .leg = "bench"};
    appendToTrend(trends, {{"<b>trip", "socket", 1.05, 0.01, true, 1.1, "", "", build}});
    appendToTrend(trends, {{"write", "ucx", ratio, 0.01, false, 1.3, "", "", build}});
  }
  for (BenchmarkTrend& trend : trends) markSlowdowns(trend);
  open({{.runs = {passedRun("calm", 1)}}}, "", trends);
  clickLink("a[href='#benchmarks']");
  EXPECT_EQ(text("h1"), "✕2 benchmarks, 1 slowdown, 1 target missed");
  EXPECT_EQ(text(".trends li > a, .trends .badge, .trends .note"),
            "write|✕slowdown|It began in c4..c5.|<b>trip|✓meets ≤ 1.1");
  setWidth(360);
  EXPECT_TRUE(fitsTheWindow());

  setWidth(1000);
  clickLink(".trends a");
  EXPECT_EQ(text(".trend .commit"), "c1|c2|c3|c4|c5|c6");
  EXPECT_EQ(text(".trend .slow"), "c5: 1, a slowdown|c6: 1.01, a slowdown");
  const Json heights = evaluateEach(".trend circle", "element.cy.baseVal.value");
  EXPECT_GT(heights.at(4), heights.at(3));
  EXPECT_EQ(text("tbody tr:first-child > *"), "c6||✕1.01|1%|2|1.9");

  open({}, "", trends);
  EXPECT_EQ(evaluateEach(".trends li", "1").size(), 2U);
  open({}, "#benchmark=nothing", trends);
  EXPECT_EQ(text("h1"), "Not in this report");
}

TEST_F(ReportPageTest, LeadsFromTheVerdictToAFailure) {
  open({{.build = {.sanitizer = "asan"},
         .runs = {passedRun("calm", 1), passedRun("late", 1), failedRun("late", UINT64_MAX)}},
        {.build = {.leg = "release"}, .runs = {passedRun("late", 1), passedRun("late", 2)}}});
  EXPECT_EQ(text("h1"), "✕1 of 5 runs failed");
  EXPECT_EQ(text(".legs li"), "asan✕1 failed✓2 passed|release✓2 passed");
  EXPECT_EQ(text(".problems .badge, .problems p"),
            "✕finality|a late write|1 of 2 runs|only in asan");
  EXPECT_EQ(text(".matrix tr > *"),
            "Scenario|asan|release|late|✕1 failed✓1 passed|✓2 passed|calm|✓passed|not run");
  // A failed leg's card is red, but the icon of its passes must not be.
  const Json signs =
      evaluateEach(".legs .pass > .sign", "getComputedStyle(element).backgroundColor");
  EXPECT_EQ(signs.at(0), signs.at(1));
  evaluateEach("input", "element.focus()");
  browser->call("Input.insertText", {{"text", "CAL"}});
  EXPECT_EQ(text(".matrix tbody th"), "calm");

  clickLink(".problems a");
  EXPECT_EQ(text("h1"), "late seed 18446744073709551615");
  EXPECT_EQ(text(".copyable code"), "moonquake run x.yaml --seed 18446744073709551615 --set a=b");
  clickLink("nav a:nth-of-type(2)");
  EXPECT_EQ(text("[aria-label=Runs] tbody th"), "18446744073709551615|1|1|2");

  open({{.shard = "1/3", .runs = {passedRun("calm", 1)}}, {.shard = "3/3", .interrupted = true}});
  EXPECT_EQ(text("h1"), "?1 run passed; some are missing");
  EXPECT_EQ(text(".warning"),
            "Runs are missing: shard 2/3 of leg plain left no results; "
            "shard 3/3 of leg plain was cut short.");
  open({{}});
  EXPECT_EQ(text("h1"), "–No runs");
  open({{}}, "#scenario=gone");
  EXPECT_EQ(text("h1"), "Not in this report");
}

TEST_F(ReportPageTest, OneLegLeavesRoomForEachScenariosPurposeAndFigures) {
  CampaignResults results{.runs = {passedRun("a", 1), passedRun("a", 2), passedRun("b", 1)},
                          .scenarios = {{"a", "Why."}}};
  results.runs[0].stats = {1000, 990, 10, 1 << 20, 3, 0.25};
  results.runs[1].stats = {1000, 1000, 0, 1 << 20, 4, 0.125};
  results.runs[2].stats = {5, 5, 0, 1 << 20, 0, 0.001};
  open({results});
  EXPECT_EQ(text(".matrix tbody tr:first-child :is(.purpose, td)"),
            "Why.|✓2 passed|1,990|10|7|250 ms");
  EXPECT_EQ(text(".figures dd"), "1,995|10|3 MiB|7|250 ms");
}

TEST_F(ReportPageTest, DrawsFaultsAndTheViolationWhereTheyHappened) {
  for (const int width : {1200, 360}) {
    setWidth(width);
    open({{.runs = {failedRun("late", 7)}}}, "#scenario=late&seed=7");
    EXPECT_TRUE(fitsTheWindow());
    EXPECT_EQ(text(".lane .label title"), "a|b");
    EXPECT_EQ(text(".violation text"), "✕ finality at 600 ms");
    // The throughput area spans the one second of traffic, so it serves as the scale.
    const std::string seconds = R"({
      const [box, ruler] = [element, document.querySelector(".area")].map((e) => e.getBBox());
      return [box.x, box.x + box.width].map((x) => ((x - ruler.x) / ruler.width).toFixed(2)).join();
    })";
    EXPECT_EQ(evaluateEach(".shade rect, .lane .fault, .lane .down", seconds),
              Json(std::vector<std::string>(4, "0.40,0.60")));
    EXPECT_EQ(evaluateEach(".violation path", seconds), Json::array({"0.60,0.60"}));
  }

  EXPECT_EQ(text(".readout > *"), "600 ms to 610 ms|2 MB/s, 1 task done, mean 5 µs, worst 5 µs");
  evaluateEach(".plot", "element.focus()");
  press("PageUp");
  press("PageUp");
  EXPECT_EQ(text(".readout > *"),
            "400 ms to 410 ms|no task done|a|failover|b|down, {do: kill, node: b}");
}

TEST_F(ReportPageTest, MarkupStaysText) {
  const std::string name =
      "</script><!--<script><img src=x onerror=alert(1)>\"'&amp;#{{data}}" + std::string(200, 'w');
  reports::RunResult run = failedRun(name, 1);
  run.file = run.mode = run.trace_hash = run.replay = name;
  run.violations = {{name, name}};
  run.events = {name};
  run.output = name + std::string("\0\xff\x1b[31mred", 10);
  run.faults = {{name}};
  run.timeline.lanes = {{name, {{name, {{0, 1}}}}, {{name, {{0, 1}}}}, {{name, {{0, 1}}}}}};
  setWidth(360);
  open({{.build = {name, "", name},
         .runs = {run},
         .scenarios = {{name, name, "javascript:alert(1)"}}},
        {.runs = {passedRun("__proto__", 1)}}});
  const auto expect_no_markup = [this] {
    EXPECT_EQ(evaluateEach("img, main script, a:not([href^='#'])", "element.outerHTML"),
              Json::array());
    EXPECT_TRUE(fitsTheWindow());
  };
  EXPECT_EQ(text(".matrix tbody th"), name + "|__proto__");
  expect_no_markup();
  clickLink(".matrix tbody a");
  EXPECT_EQ(text("h1, .prose"), name + "|" + name);
  expect_no_markup();
  clickLink("[aria-label=Runs] a");
  EXPECT_EQ(text(".what, .copyable code, .lane title"), name + "|" + name + "|" + name);
  EXPECT_EQ(text("pre"), name + "␀\uFFFDred");
  expect_no_markup();
}

TEST_F(ReportPageTest, TenThousandFailuresFitAndEachKindKeepsItsTimeline) {
  CampaignResults results;
  for (int scenario = 0; scenario < 100; ++scenario) {
    for (std::uint64_t seed = 1; seed <= 100; ++seed) {
      reports::RunResult run = failedRun("s" + std::to_string(scenario), seed);
      run.violations[0].message = std::string(300, 'm');
      // Together, these outputs far exceed the page's size limit.
      if (seed <= 3) run.output = std::string(16 << 10, 'o');
      if (seed > 3) run.timeline = {};
      results.runs.push_back(std::move(run));
    }
  }
  EXPECT_LT(open({results}), 5'000'000);
  EXPECT_EQ(text("h1"), "✕10,000 of 10,000 runs failed");
  evaluateEach(".more", "{ while (!element.hidden) element.click(); }");
  EXPECT_EQ(evaluateEach(".problems .headline", "0").size(), 100);
  clickLink(".problems li:last-child a");
  EXPECT_EQ(text("h1, .lane title"), "s99 seed 1|a|b");
  clickLink("nav a:nth-of-type(2)");
  clickLink("[aria-label=Runs] tr:last-child a");
  EXPECT_EQ(text(".copyable code"), "moonquake run x.yaml --seed 100 --set a=b");
}

}  // namespace
}  // namespace moonquake::reports
