#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "reports/results/file.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

RunResult fullRun() {
  return {
      .scenario = "flap \"µ\"\n",
      .file = "x.yaml",
      .seed = UINT64_MAX,
      .mode = "sim",
      .verdict = Verdict::kFail,
      .reason = "why",
      .trace_hash = "00ff",
      .violations = {{"finality", "late"}, {"expect", "few"}},
      .events = {"one", "two"},
      .output = std::string("a\0b", 3),
      .stats = {800, 790, 10, 4096, 4, 0.004},
      .faults = {{"qp_teardown", 12, 48}},
      .simulated_seconds = 1.5,
      .wall_seconds = 0.25,
      .replay = "moonquake run x.yaml --seed 7",
      .build = {"def", "tsan", "nightly"},
      .timeline = {
          -0.001,
          1,
          1.5,
          {{"a", {{"down", {{0.1, 0.2, 1}}}}, {{"{do: kill}", {}}}, {{"failover", {{0, 1, 9}}}}}},
          {{0.5, 1, 2, 3, 4, 5}},
          {0.25}}};
}

std::string errorOf(auto action) {
  try {
    action();
  } catch (const ResultsError& error) {
    return error.what();
  }
  return "no error";
}

TEST(ResultsJson, WritesVersionOne) {
  const CampaignResults results{.build = {"abc", "asan"},
                                .runs = {{.scenario = "s",
                                          .seed = 7,
                                          .mode = "sim",
                                          .violations = {{"leak", "m"}},
                                          .faults = {{"kill", 1, 2}}}}};
  EXPECT_EQ(toJson(results),
            R"({"version":1,"build":{"commit":"abc","sanitizer":"asan"},"runs":[{"scenario":"s",)"
            R"("file":"","seed":7,"mode":"sim","verdict":"pass","trace_hash":"","violations":[)"
            R"({"promise":"leak","message":"m"}],"stats":{"submitted":0,"completed":0,"failed":0,)"
            R"("bytes":0,"failovers":0,"stall_seconds":0.0},"faults":[{"do":"kill","fired":1,)"
            R"("hits":2}],"simulated_seconds":0.0,"wall_seconds":0.0,"replay":""}]})");
}

TEST(ResultsJson, ReadsBackEveryField) {
  const CampaignResults results{{"abc", ""},
                                "2/4",
                                true,
                                {fullRun(), {}},
                                {{"flap", "It flaps.", "here"}},
                                {{"asan", "3/4", true}}};
  EXPECT_EQ(parseResults(toJson(results)), results);
}

TEST(ResultsJson, ReplacesBytesThatAreNotUtf8) {
  EXPECT_EQ(parseRun(toJson(reports::RunResult{.output = "caf\xe9!"})).output, "caf\uFFFD!");
}

TEST(ResultsJson, IgnoresFieldsOfLaterReleases) {
  const CampaignResults results = parseResults(
      R"({"version": 1, "new": 1, "runs": [{"scenario": "s", "seed": 7, "verdict": "skipped",
          "new": [], "reason": null, "stats": {"stall_seconds": 2}}]})");
  ASSERT_EQ(results.runs.size(), 1);
  EXPECT_EQ(results.runs[0].verdict, Verdict::kSkipped);
  EXPECT_EQ(results.runs[0].stats.stall_seconds, 2);
}

TEST(ResultsJson, NamesWhatIsWrong) {
  const auto run = [](const std::string& fields) {
    return R"({"version": 1, "runs": [{"scenario": "s", )" + fields + "}]}";
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"version": 1, "runs": [)", "not valid JSON"},
      {"[]", "version is missing"},
      {R"({"version": 2})", "the file has version 2, and this release reads version 1"},
      {R"({"version": 1, "runs": {}})", "runs is not a list"},
      {run(R"("seed": -1)"), "runs/0/seed is not a whole number"},
      {run(R"("seed": 1)"), "runs/0/verdict is missing"},
      {run(R"("seed": 1, "verdict": "fine")"), "runs/0/verdict is not a verdict"},
      {run(R"("seed": 1, "verdict": 3)"), "runs/0/verdict has the wrong type"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_EQ(errorOf([&] { parseResults(json); }).substr(0, message.size()), message);
  }
}

class ResultsFile : public testing::Test {
 protected:
  ResultsFile() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
  ~ResultsFile() override { std::filesystem::remove_all(folder); }

  auto files() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }

  std::string folder = testing::TempDir() + "results-XXXXXX";
};

TEST_F(ResultsFile, ReplacesTheOldFileOnlyWhenFinished) {
  const CampaignResults old{.build = {"old", ""}};
  ResultsWriter(folder).finish(old);

  ResultsWriter writer(folder);
  writer.add(fullRun());
  writer.add({});
  EXPECT_EQ(readResults(writer.path()), old);
  EXPECT_EQ(files(), 1);

  writer.finish({.build = {"]", ""}});
  EXPECT_EQ(readResults(writer.path()),
            (CampaignResults{.build = {"]", ""}, .runs = {fullRun(), {}}}));
  EXPECT_EQ(files(), 1);
}

TEST_F(ResultsFile, KeepsTheOldFileWhenThereIsNoRoom) {
  const CampaignResults old{.build = {"old", ""}};
  ResultsWriter(folder).finish(old);
  ResultsWriter writer(folder);
  writer.add(fullRun());

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{100, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string error = errorOf([&] { writer.finish({}); });
  setrlimit(RLIMIT_FSIZE, &before);

  EXPECT_EQ(error, "cannot write " + writer.path() + ": File too large");
  EXPECT_EQ(readResults(writer.path()), old);
  EXPECT_EQ(files(), 1);
}

TEST_F(ResultsFile, RefusesABadPlaceAtOnce) {
  std::ofstream(folder + "/plain") << "text";
  std::filesystem::create_directory(folder + "/results.json");
  EXPECT_EQ(errorOf([&] { ResultsWriter writer(folder + "/plain"); }),
            "cannot make the folder \"" + folder + "/plain\": Not a directory");
  EXPECT_EQ(errorOf([&] { ResultsWriter writer(folder); }),
            "cannot write " + folder + "/results.json: it is a folder");
  EXPECT_EQ(errorOf([&] { readResults(folder + "/none"); }),
            folder + "/none: cannot be read: No such file or directory");
}

}  // namespace
}  // namespace moonquake::reports
