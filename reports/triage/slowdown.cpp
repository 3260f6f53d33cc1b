#include "reports/triage/slowdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/triage/failure_collector.h"
#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

FailureSighting sightingOfSlowdown(const TrendPoint& point, const BenchmarkRatio& from_input) {
  const BenchmarkRatio& measured = point.measured;
  FailureSighting sighting{
      .failure = {.kind = "slowdown",
                  .title = fmt::format("{} got worse against {}", measured.name, measured.baseline),
                  .reproduce = from_input.reproduce},
      .key = testNameOf(measured),
      .test = testNameOf(measured)};
  sighting.addToExcerpt(fmt::format(
      "The ratio is {:.3g}. It is usually {:.3g}, and noise explains {} {:.3g}.", measured.ratio,
      point.usual, measured.lower_is_better ? "up to" : "down to", point.limit));
  if (!measured.setup.empty()) sighting.addToExcerpt("Measured with " + measured.setup + ".");
  return sighting;
}

}  // namespace

std::string testNameOf(const BenchmarkRatio& benchmark) {
  constexpr std::size_t kMaxBenchmarkNameBytes = 200;
  std::string name = cleanText("bench/" + benchmark.name + "/" + benchmark.baseline);
  std::ranges::replace(name, '\n', ' ');
  return std::string(truncateUtf8(name, kMaxBenchmarkNameBytes));
}

void addSlowdowns(TriageFindings& findings, std::vector<BenchmarkTrend> trends,
                  const std::string& run, const std::string& leg) {
  FailureCollector collector;
  collector.beginInput("its benchmarks");
  for (BenchmarkRatio benchmark : findings.benchmarks) {
    benchmark.build.leg = leg;
    BenchmarkTrend& trend = appendToTrend(trends, {benchmark, run});
    if (trend.size() > 1 && trend[trend.size() - 2].run == run) trend.pop_back();
    markSlowdowns(trend);
    if (trend.back().slow) collector.add(sightingOfSlowdown(trend.back(), benchmark));
  }
  for (Failure& failure : collector.failures()) {
    failure.files.clear();
    findings.failures.push_back(std::move(failure));
  }
}

}  // namespace moonquake::reports
