#include "reports/merge/merge.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

RunResult runOf(const std::string& scenario, std::uint64_t seed, const std::string& promise = "") {
  RunResult run{.scenario = scenario, .seed = seed, .timeline = {.end = 1}};
  if (promise.empty()) return run;
  run.verdict = Verdict::kFail;
  run.violations = {{promise, "broken"}};
  run.events = {"an event"};
  return run;
}

/// Returns text such as "a/asan/1 b/plain/2 " for the runs that `wanted` accepts.
std::string namesOf(const CampaignResults& merged, auto wanted) {
  std::string text;
  for (const RunResult& run : merged.runs) {
    if (wanted(run))
      text += run.scenario + "/" + run.build.leg + "/" + std::to_string(run.seed) + " ";
  }
  return text;
}

std::string namesOf(const CampaignResults& merged) {
  return namesOf(merged, [](const RunResult&) { return true; });
}

TEST(Merge, OrdersRunsAndKeepsEachOnesBuild) {
  const CampaignResults merged = merge({
      {.build = {"c1", ""}, .runs = {runOf("b", 1), runOf("a", 10)}, .scenarios = {{"b", "why"}}},
      {.build = {"c1", "asan"}, .interrupted = true, .runs = {runOf("a", 10), runOf("a", 9)}},
  });
  EXPECT_EQ(namesOf(merged), "a/asan/9 a/asan/10 a/plain/10 b/plain/1 ");
  EXPECT_EQ(merged.runs[0].build, (BuildIdentity{"c1", "asan", "asan"}));
  EXPECT_EQ(merged.build, BuildIdentity{"c1"});
  EXPECT_EQ(merged.scenarios, (std::vector<ScenarioInfo>{{"b", "why"}}));
  EXPECT_TRUE(merged.interrupted);
}

TEST(Merge, CountsARepeatOnceUnlessItEndedOtherwise) {
  const CampaignResults passed{.runs = {runOf("a", 1)}};
  const CampaignResults failed{.runs = {runOf("a", 1, "crash")}};
  EXPECT_EQ(namesOf(merge({passed, passed})), "a/plain/1 ");
  EXPECT_EQ(namesOf(merge({passed, failed, passed})), "a/plain/1 a/plain/1 ");

  CampaignResults brief = failed;
  brief.runs[0].timeline = {};
  EXPECT_EQ(merge({brief, failed}).runs, merge({failed}).runs);
}

using Missing = std::vector<MissingShard>;

CampaignResults shard(const char* leg, const char* which, bool interrupted = false) {
  return {.build = {.leg = leg}, .shard = which, .interrupted = interrupted};
}

Missing missingOf(const std::vector<CampaignResults>& parts, std::uint64_t shards = 0) {
  const CampaignResults merged = merge(parts, shards);
  EXPECT_EQ(merged.interrupted, !merged.missing.empty());
  return merged.missing;
}

TEST(Merge, NamesEachShardThatIsAbsentOrCutShort) {
  EXPECT_EQ(missingOf({shard("x", "2/2"), shard("x", "1/2"), shard("y", "")}), Missing());
  EXPECT_EQ(missingOf({shard("x", "1/3"), shard("x", "3/3", true), shard("x", "3/3")}),
            (Missing{{"x", "2/3"}, {"x", "3/3", true}}));
  EXPECT_EQ(missingOf({shard("x", "1/2"), shard("y", "2/2")}),
            (Missing{{"x", "2/2"}, {"y", "1/2"}}));
  EXPECT_EQ(missingOf({shard("x", "", true)}), (Missing{{"x", "1/1", true}}));
  EXPECT_EQ(missingOf({shard("x", "1/2")}), Missing());
  EXPECT_EQ(missingOf({shard("x", "1/2", true)}), (Missing{{"x", "1/2", true}}));
  EXPECT_THROW(merge({shard("x", "1/99999999999")}), ResultsError);
}

TEST(Merge, ExpectsTheGivenNumberOfShards) {
  EXPECT_EQ(missingOf({shard("x", "1/2"), shard("x", "2/2")}, 2), Missing());
  EXPECT_EQ(missingOf({shard("x", "")}, 1), Missing());
  EXPECT_EQ(missingOf({shard("x", "1/2")}, 2), (Missing{{"x", "2/2"}}));
  EXPECT_EQ(missingOf({shard("x", "")}, 2), (Missing{{"x", "1/2"}, {"x", "2/2"}}));
  EXPECT_EQ(missingOf({}, 2), (Missing{{"", "1/2"}, {"", "2/2"}}));

  const std::vector<std::string> lines = describeMissing(merge({}, kMaxShards));
  ASSERT_EQ(lines.size(), 21);
  EXPECT_EQ(lines.front(), "shard 1/100000 left no results");
  EXPECT_EQ(lines.back(), "and 99980 more, which results.json lists");
}

TEST(Merge, ALaterMergeLacksOnlyWhatIsStillAbsent) {
  const CampaignResults first = merge({shard("x", "1/4"), shard("x", "2/4")});
  EXPECT_EQ(merge({first}), first);
  EXPECT_EQ(missingOf({shard("x", "4/4"), first}), (Missing{{"x", "3/4"}}));
  EXPECT_EQ(missingOf({first, merge({shard("x", "3/4"), shard("x", "4/4")})}), Missing());
  EXPECT_EQ(missingOf({merge({}, 2), shard("x", "1/2")}), (Missing{{"x", "2/2"}}));
  EXPECT_EQ(missingOf({merge({shard("x", "1/3", true)}), shard("x", "2/3")}),
            (Missing{{"x", "1/3", true}, {"x", "3/3"}}));
}

TEST(Merge, GivesTheSameRunsInAnyOrderAndInAnySteps) {
  std::mt19937 random(7);
  std::vector<CampaignResults> parts(6);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].build.sanitizer = i % 2 == 0 ? "asan" : "tsan";
    for (int n = 0; n < 100; ++n) {
      const std::uint64_t seed = random() % 200;
      parts[i].runs.push_back(runOf(n % 2 == 0 ? "a" : "b", seed, seed % 9 == 0 ? "leak" : ""));
    }
  }
  const CampaignResults whole = merge(parts);
  ASSERT_GT(whole.runs.size(), RunDetailFilter::kSmallCampaign);
  EXPECT_EQ(merge({whole}), whole);
  for (int round = 0; round < 5; ++round) {
    std::ranges::shuffle(parts, random);
    const auto cut = parts.begin() + 1 + round;
    EXPECT_EQ(merge({merge({parts.begin(), cut}), merge({cut, parts.end()})}), whole) << round;
  }
}

TEST(Detail, ALargeCampaignKeepsThatOfTheFirstFailuresOfEachKind) {
  CampaignResults part;
  for (std::uint64_t seed = 1; seed <= RunDetailFilter::kSmallCampaign; ++seed) {
    part.runs.push_back(runOf("a", seed, seed % 10 == 0 ? "leak" : ""));
  }
  EXPECT_TRUE(std::ranges::all_of(merge({part}).runs, hasDetail));

  part.runs.push_back(runOf("a", 500, "finality"));
  for (const std::uint64_t seed : {600, 601}) {
    part.runs.push_back({.scenario = "a",
                         .seed = seed,
                         .verdict = Verdict::kFail,
                         .violations = {{"crash", "before any event"}}});
  }
  const CampaignResults merged = merge({part});
  const std::string kept = "a/plain/10 a/plain/20 a/plain/30 a/plain/500 ";
  EXPECT_EQ(namesOf(merged, hasDetail), kept);
  const auto shown = shownInFull(merged);
  EXPECT_EQ(namesOf(merged, [&](const reports::RunResult& run) { return shown.contains(&run); }),
            kept + "a/plain/600 ");
}

TEST(Excerpt, DoesNotCutACharacter) {
  EXPECT_EQ(excerpt("5 µs", 5), "5 µs");
  EXPECT_EQ(excerpt("5 µs", 4), "5 µ…");
  EXPECT_EQ(excerpt("5 µs", 3), "5 …");
}

}  // namespace
}  // namespace moonquake::reports
