#include "harness/scenario/request_trace.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "engine/util/yaml/document.h"
#include "harness/scenario/load.h"

namespace moonquake::harness {
namespace {

using namespace std::chrono_literals;
using Blocks = std::vector<TracedKvBlock>;

std::string traceRow(std::string_view time, std::string_view tokens, std::string_view ids) {
  return fmt::format(R"({{"timestamp": {}, "input_length": {}, "hash_ids": {}}})", time, tokens,
                     ids);
}

Blocks blocksOf(const std::string& text) {
  Blocks blocks;
  EXPECT_EQ(parseTrace(text, blocks).message(), "");
  return blocks;
}

TEST(Trace, BlocksThatWereSeenAreCachedAndTheLastHoldsTheRest) {
  EXPECT_EQ(blocksOf(traceRow("0", "600", "[7, 3]") + "\n" + traceRow("1.5", "1024", "[7, -9]")),
            (Blocks{{0ms, 0, 0, 512, false},
                    {0ms, 0, 1, 88, false},
                    {1500us, 1, 0, 512, true},
                    {1500us, 1, 2, 512, false}}));
}

TEST(Trace, RowsAsToolsWriteThemReadTheSame) {
  const Blocks clean = blocksOf(traceRow("0", "512", "[1]") + "\n" + traceRow("5", "1", "[2]"));
  EXPECT_EQ(blocksOf("\ufeff" + traceRow("1700000000005", "1.0", "[2.0]") + " \n\n" +
                     traceRow("1700000000000", "600", "[1], \"more\": {}") + "\n"),
            clean);
}

TEST(Trace, ABrokenRowIsNamedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"timestamp": 1, "inp)", "is not one whole JSON object"},
      {"[" + traceRow("0", "1", "[1]") + "]", "no brackets around"},
      {R"({"input_length": 1, "hash_ids": [1]})", "the row has no \"timestamp\""},
      {traceRow("\"noon\"", "1", "[1]"), "\"timestamp\" is not a number"},
      {traceRow("0", "-1", "[1]"), "\"input_length\" is not a count"},
      {traceRow("0", "1", "[1.5]"), "\"hash_ids\" is not a list of whole numbers"},
      {traceRow("0", "512", "[1, 2]"), "2 hash_ids for 512 tokens"},
      {std::string(2 << 20, '['), "longer than the limit"}};
  for (const auto& [row, cause] : cases) {
    Blocks blocks;
    const std::string error =
        parseTrace(traceRow("0", "1", "[1]") + "\n\n" + row, blocks).message();
    EXPECT_TRUE(error.starts_with("line 3: ")) << error;
    EXPECT_NE(error.find(cause), std::string::npos) << error;
  }
  Blocks blocks;
  EXPECT_EQ(parseTrace("\n", blocks).message(), "it has no row with a block");
  EXPECT_FALSE(
      parseTrace(traceRow("0", "1", "[1]") + "\n" + traceRow("1e300", "1", "[1]"), blocks).ok());
}

TEST(Trace, TheFirstTenBrokenRowsAreNamedAtOnce) {
  std::string rows;
  for (int i = 0; i < 20; ++i) rows += traceRow("0", "1", "[1]") + "\n{}\n";
  Blocks blocks;
  const std::string error = parseTrace(rows, blocks).message();
  EXPECT_NE(error.find("\n  line 20: the row has no"), std::string::npos) << error;
  EXPECT_TRUE(error.ends_with("line 22 is broken too, and the rest was not read")) << error;
  EXPECT_EQ(std::ranges::count(parseTrace("{\n  \"timestamp\": 0\n}", blocks).message(), '\n'), 0);
}

TEST(Trace, IsFoundBesideItsScenarioAndEachBlockIsAssignedOnce) {
  const auto load = [](std::string_view more) {
    return parseScenario(fmt::format("nodes: {{a: {{count: 2}}, b: {{count: 3}}}}\n"
                                     "workload: [{{from: a, to: b, trace: chat.jsonl, {}}}]",
                                     more),
                         MOONQUAKE_ROOT "/scenarios/traces/x.yaml");
  };
  const Scenario scenario = load("speedup: 10, bytes_per_token: 2").scenario.value();
  std::size_t tasks = 0;
  for (const std::vector<TracedTask>& of_pair : scenario.flows.at(0).replay) {
    EXPECT_FALSE(of_pair.empty());
    tasks += of_pair.size();
  }
  EXPECT_EQ(tasks, 641);
  EXPECT_EQ(scenario.flows[0].replay.at(0).at(0).length, 1024);
  EXPECT_EQ(scenario.duration, 1s + 1'778'400us);
  EXPECT_NE(load("size: 1").errors.at(0).find("the trace decides"), std::string::npos);
}

// `shrink` and `sweep` print a scenario's document, and then read or save it in another folder.
TEST(Trace, ACopyOfItsScenarioElsewhereIsTheSameRun) {
  const std::filesystem::path folder =
      std::filesystem::relative(MOONQUAKE_ROOT "/scenarios/traces");
  const auto text = [](const std::string& trace) {
    return fmt::format("nodes: {{a: {{}}, b: {{}}}}\nworkload: [{{from: a, to: b, trace: '{}'}}]",
                       trace);
  };
  const std::vector<ScenarioOverride> given = {{"workload/0/trace", folder / "chat.jsonl"}};
  for (const ScenarioOrErrors& first : {parseScenario(text("chat.jsonl"), folder / "x.yaml"),
                                        parseScenario(text("none"), "elsewhere/x.yaml", given)}) {
    const Scenario& original = first.scenario.value();
    const std::string& trace = original.document->find("workload")->asList()[0].find("trace")->text;
    const ScenarioOrErrors copy = parseScenario(text(trace), "out/found/x.yaml");
    ASSERT_EQ(copy.errors, std::vector<std::string>());
    EXPECT_EQ(copy.scenario.value().flows.at(0).identity, original.flows.at(0).identity);
  }
}

}  // namespace
}  // namespace moonquake::harness
