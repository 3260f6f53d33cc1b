// Tests the page's text. testing/page_test.cpp opens the page in a browser.
#include "reports/html/html.h"

#include <gtest/gtest.h>

#include "reports/merge/merge.h"

namespace moonquake::reports {
namespace {

std::size_t occurrences(const std::string& page, const std::string& text) {
  std::size_t count = 0;
  for (auto at = page.find(text); at != std::string::npos; at = page.find(text, at + 1)) ++count;
  return count;
}

TEST(Html, NoTextOfARunOpensATag) {
  const std::string text = "</script><!--\xff";
  const std::string page = toHtml(merge({{.build = {text, "", text},
                                          .shard = text,
                                          .runs = {{.scenario = text,
                                                    .file = text,
                                                    .verdict = Verdict::kFail,
                                                    .violations = {{text, text}},
                                                    .events = {text},
                                                    .output = text,
                                                    .replay = text}},
                                          .scenarios = {{text, text, text}}}}));
  EXPECT_EQ(occurrences(page, "<"), occurrences(toHtml({}), "<"));
  EXPECT_GE(occurrences(page, "\\u003c/script>"), 10);
}

TEST(Html, StaysUnderFiveMegabytesHoweverMuchTheRunsPrinted) {
  CampaignResults results;
  for (int scenario = 0; scenario < 30; ++scenario) {
    results.runs.push_back({.scenario = std::to_string(scenario),
                            .verdict = Verdict::kFail,
                            .violations = {{"crash", "it died"}},
                            .output = std::string(200'000, 'o') + "the end"});
  }
  const std::string page = toHtml(merge({results}));
  EXPECT_LT(page.size(), 5'000'000);
  EXPECT_GE(occurrences(page, "the end"), 10);
  EXPECT_GE(occurrences(page, "it died"), 30);
}

}  // namespace
}  // namespace moonquake::reports
