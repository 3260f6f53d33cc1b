#include "reports/junit/junit.h"

#include <gtest/gtest.h>

#include <pugixml.hpp>

#include "reports/merge/merge.h"
#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

class JunitWriterTest : public testing::Test {
 protected:
  void load(const std::vector<reports::RunResult>& runs, const std::string& shard = "",
            int shards = 0) {
    const std::string xml =
        toJunit(merge({{.build = {.sanitizer = "asan"}, .shard = shard, .runs = runs}}, shards));
    ASSERT_TRUE(document_.load_buffer(xml.data(), xml.size())) << xml;
  }

  std::string at(const char* xpath) const {
    return pugi::xpath_query(xpath).evaluate_string(document_);
  }

 private:
  pugi::xml_document document_;
};

TEST_F(JunitWriterTest, HasASuiteForEachCellAndACaseForEachRun) {
  load({{.scenario = "a", .seed = 1, .wall_seconds = 1.25},
        {.scenario = "a",
         .seed = 2,
         .verdict = Verdict::kFail,
         .violations = {{"finality", "late\nstory"}},
         .events = {"rail_down"},
         .output = "printed",
         .wall_seconds = 1e-7,
         .replay = "again"},
        {.scenario = "b", .seed = 3, .verdict = Verdict::kInconclusive, .reason = "never fired"},
        {.scenario = "b", .seed = 4, .verdict = Verdict::kSkipped, .reason = "no GPU"}});
  EXPECT_EQ(at("concat(/*/@tests, /*/@failures, /*/@errors, /*/@skipped, ' ', /*/@time)"),
            "4111 1.250");
  EXPECT_EQ(at("concat(//testsuite[1]/@name, ' ', //testsuite[2]/@tests)"), "asan.a 2");
  EXPECT_EQ(at("count(//testcase[@name='seed 1']/*)"), "0");
  EXPECT_EQ(at("//testcase[@name='seed 2']/@time"), "0.000");
  EXPECT_EQ(at("concat(//failure/@type, ': ', //failure/@message)"), "finality: late");
  EXPECT_EQ(at("//failure"),
            "replay: again\nfinality: late\nstory\nevents that led to it:\n  rail_down\n");
  EXPECT_EQ(at("//system-err"), "printed");
  EXPECT_EQ(at("//testcase[@name='seed 3']/error/@message"), "never fired");
  EXPECT_EQ(at("//testcase[@name='seed 4']/skipped/@message"), "no GPU");
}

TEST_F(JunitWriterTest, GivesTheRunsOfOneSeedDifferentNames) {
  load({{.seed = 1, .mode = "live"},
        {.seed = 1, .mode = "sim"},
        {.seed = 1, .mode = "sim", .verdict = Verdict::kFail}});
  EXPECT_EQ(at("concat(//testcase[1]/@name, '|', //testcase[2]/@name, '|', //testcase[3]/@name)"),
            "seed 1, live|seed 1|seed 1 (2)");
}

TEST_F(JunitWriterTest, AMissingShardIsAnError) {
  load({{.scenario = "a"}}, "2/3", 3);
  EXPECT_EQ(at("concat(/*/@tests, /*/@errors, ' ', //testsuite[@name='missing']/@errors)"), "32 2");
  EXPECT_EQ(at("//testcase[@name='shard 3/3']/error[@type='missing']/@message"),
            "shard 3/3 of leg asan left no results");
}

TEST_F(JunitWriterTest, MarkupStaysText) {
  const std::string text = "\"/><testcase name='x'/>]]>&amp;<!--";
  load({{.scenario = text,
         .verdict = Verdict::kFail,
         .violations = {{text, text}},
         .output = text + std::string("\0\x1b\xff", 3)}});
  EXPECT_EQ(at("count(//testcase)"), "1");
  EXPECT_EQ(at("//testsuite/@name"), "asan." + text);
  EXPECT_EQ(at("//failure/@message"), text);
  EXPECT_EQ(at("//system-err"), text + "␀␛\uFFFD");
}

TEST(XmlText, KeepsOnlyWhatXmlAllows) {
  EXPECT_EQ(toXmlText("a\t\n µ € 🌙"), "a\t\n µ € 🌙");
  // These are a truncated sequence, an overlong one, a surrogate, U+FFFF, and a value above
  // U+10FFFF.
  for (const std::string bytes :
       {"\xE2\x82", "\xC0\xBC", "\xED\xA0\x80", "\xEF\xBF\xBF", "\xF4\x90\x80\x80"}) {
    std::string replaced;
    for (std::size_t i = 0; i < bytes.size(); ++i) replaced += "\uFFFD";
    EXPECT_EQ(toXmlText(bytes), replaced);
    EXPECT_EQ(toXmlText(bytes + "x"), replaced + "x");
  }
}

}  // namespace
}  // namespace moonquake::reports
