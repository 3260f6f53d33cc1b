#include "reports/triage/slowdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/triage/failure_collector.h"
#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

Sighting sightingOfSlowdown(const TrendPoint& point, const BenchmarkRatio& read) {
  const BenchmarkRatio& measured = point.measured;
  Sighting sighting{
      .failure = {.kind = "slowdown",
                  .title = fmt::format("{} got worse against {}", measured.name, measured.baseline),
                  .reproduce = read.reproduce},
      .key = testNameOf(measured),
      .test = testNameOf(measured)};
  sighting.quote(fmt::format(
      "The ratio is {:.3g}. It is usually {:.3g}, and noise explains {} {:.3g}.", measured.ratio,
      point.usual, measured.lower_is_better ? "up to" : "down to", point.limit));
  if (!measured.setup.empty()) sighting.quote("Measured with " + measured.setup + ".");
  return sighting;
}

}  // namespace

std::string testNameOf(const BenchmarkRatio& benchmark) {
  constexpr std::size_t kLongestBenchmarkName = 200;
  std::string name = cleaned("bench/" + benchmark.name + "/" + benchmark.baseline);
  std::ranges::replace(name, '\n', ' ');
  return std::string(clipped(name, kLongestBenchmarkName));
}

void addSlowdowns(Findings& findings, std::vector<Trend> trends, const std::string& run,
                  const std::string& leg) {
  Tally tally;
  tally.beginInput("its benchmarks");
  for (BenchmarkRatio benchmark : findings.benchmarks) {
    benchmark.build.leg = leg;
    Trend& trend = extend(trends, {benchmark, run});
    if (trend.size() > 1 && trend[trend.size() - 2].run == run) trend.pop_back();
    judge(trend);
    if (trend.back().slow) tally.add(sightingOfSlowdown(trend.back(), benchmark));
  }
  for (Failure& failure : tally.failures()) {
    failure.files.clear();
    findings.failures.push_back(std::move(failure));
  }
}

}  // namespace moonquake::reports
