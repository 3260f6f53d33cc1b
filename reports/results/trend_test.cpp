#include "reports/results/trend.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

BenchmarkTrend trendOf(const std::vector<double>& ratios, double noise,
                       bool lower_is_better = false) {
  BenchmarkTrend trend;
  for (const double ratio : ratios)
    trend.push_back({{"tcp", "ucx", ratio, noise, lower_is_better}});
  return trend;
}

/// Returns "?" for each point that is not judged, "." for a normal one and "S" for a slowdown.
std::string marksOf(BenchmarkTrend trend) {
  markSlowdowns(trend);
  std::string marks;
  for (const TrendPoint& point : trend) marks += point.slow ? 'S' : point.usual > 0 ? '.' : '?';
  return marks;
}

TEST(BenchmarkTrend, ADropIsASlowdownOnlyBeyondTheNoise) {
  EXPECT_EQ(marksOf(trendOf({2, 2, 2, 1.7}, 0.01)), "???S");
  EXPECT_EQ(marksOf(trendOf({2, 2, 2, 1.7}, 0.05)), "???.");
  EXPECT_EQ(marksOf(trendOf({2, 1.8, 2.2, 1.7}, 0.01)), "???.");
  EXPECT_EQ(marksOf(trendOf({2, 2, 2, 1.92}, 0.001)), "???.");
  EXPECT_EQ(marksOf(trendOf({2, 2, 2, 2, 2, 0}, 0)), "?????S");
  BenchmarkTrend noisy_night = trendOf({2, 2, 2, 1.7}, 0.01);
  noisy_night.back().measured.noise = 0.05;
  EXPECT_EQ(marksOf(noisy_night), "???.");
}

TEST(BenchmarkTrend, ACostIsJudgedTheOtherWayRound) {
  EXPECT_EQ(marksOf(trendOf({1, 1, 1, 0.5, 1.3}, 0.01, true)), "???.S");
  EXPECT_EQ(marksOf(trendOf({0.01, 0.01, 0.01, 0.03, 0, 0.9}, 0.01, true)), "???..S");
}

TEST(BenchmarkTrend, ASlowdownNeverBecomesUsual) {
  std::vector<double> ratios = {2, 2, 2};
  ratios.insert(ratios.end(), 30, 1);
  ratios.push_back(2);
  EXPECT_EQ(marksOf(trendOf(ratios, 0.01)), "???" + std::string(30, 'S') + ".");
}

TEST(BenchmarkTrend, OnlyALastingImprovementBecomesTheReference) {
  EXPECT_EQ(marksOf(trendOf({1, 1, 1, 1, 1, 1, 2, 2, 2, 1}, 0.01)), "???......S");
  EXPECT_EQ(marksOf(trendOf({1, 1, 1, 2, 2, 1, 2, 1, 0.8}, 0.01)), "???.....S");
}

TEST(BenchmarkTrend, EachSetupIsComparedWithItself) {
  BenchmarkTrend trend = trendOf({2, 2, 2, 1, 1, 1}, 0.01);
  trend[3].measured.setup = trend[4].measured.setup = "a newer baseline";
  EXPECT_EQ(marksOf(trend), "?????S");
}

TEST(BenchmarkTrend, NoiseAloneSeldomRaisesAnAlarmAndAHalvingDoes) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> noise(0, 0.07);
  int alarms = 0;
  for (int benchmark = 0; benchmark < 30; ++benchmark) {
    std::vector<double> ratios(100);
    for (double& ratio : ratios) ratio = std::exp(noise(random));
    ratios.push_back(0.5);
    const std::string marks = marksOf(trendOf(ratios, 0.07));
    EXPECT_EQ(marks.back(), 'S');
    alarms += static_cast<int>(std::ranges::count(marks, 'S')) - 1;
  }
  EXPECT_LE(alarms, 2);
}

TEST(BenchmarkFile, KeepsEveryFieldAndRefusesNonsense) {
  const BenchmarkRatio full{"tcp",      "ucx",          0.5,    0.02, true, 1.1,
                            "UCX 1.22", "ci/bench tcp", {"abc"}};
  EXPECT_EQ(parseBenchmarks(formatBenchmarks({{}, {full}}))->benchmarks, std::vector{full});
  const auto parse = [](const std::string& fields) {
    return parseBenchmarks(R"({"version": 1, "benchmarks": [{"case": "tcp")" + fields + "}]}");
  };
  EXPECT_TRUE(parse(R"(, "bytes_per_second": 5)")->benchmarks.empty());
  for (const char* fields :
       {R"(, "baseline": "ucx")", R"(, "ratio": 1)", R"(, "baseline": "ucx", "ratio": -1)",
        R"(, "baseline": "ucx", "ratio": 1, "noise": -1)"}) {
    EXPECT_THROW(parse(fields), ResultsError) << fields;
  }
}

}  // namespace
}  // namespace moonquake::reports
