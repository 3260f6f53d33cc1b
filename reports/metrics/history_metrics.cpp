#include "reports/metrics/history_metrics.h"

#include <fmt/chrono.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/history/assessment.h"
#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

using prometheus::MetricType;

/// Each commit adds a time series for each benchmark, so their number is limited.
constexpr std::size_t kMaxCommits = 30;

/// The text sorts in chronological order.
std::string utcText(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

/// Builds one metric family, with one sample for each set of label values.
class MetricFamilyBuilder {
 public:
  MetricFamilyBuilder(MetricType type, std::string name, std::vector<std::string> labels,
                      std::string help)
      : prototype_{std::move(name), std::move(help), type, {}}, labels_(std::move(labels)) {}

  /// Returns the sample with these label values. It starts at 0.
  double& at(std::vector<std::string> values) {
    // A single label that is not UTF-8 would make Prometheus refuse the whole scrape.
    for (std::string& value : values) value = toXmlText(value);
    return samples_[std::move(values)];
  }

  prometheus::MetricFamily build() const {
    prometheus::MetricFamily family = prototype_;
    for (const auto& [values, number] : samples_) {
      prometheus::ClientMetric& sample = family.metric.emplace_back();
      for (std::size_t i = 0; i < values.size(); ++i)
        sample.label.push_back({labels_[i], values[i]});
      (family.type == MetricType::Counter ? sample.counter.value : sample.gauge.value) = number;
    }
    return family;
  }

 private:
  prometheus::MetricFamily prototype_;
  std::vector<std::string> labels_;
  std::map<std::vector<std::string>, double> samples_;
};

prometheus::MetricFamily readableMetric(bool is_readable) {
  MetricFamilyBuilder family(MetricType::Gauge, "moonquake_history_readable", {},
                             "1 if the history could be read.");
  family.at({}) = is_readable ? 1 : 0;
  return family.build();
}

void addTotals(const HistoryTotals& totals, MetricFamilies& families) {
  MetricFamilyBuilder runs(MetricType::Counter, "moonquake_runs_total",
                           {"scenario", "leg", "verdict"}, "Recorded runs of a scenario.");
  for (const HistoryTotals::RunCount& row : totals.runs) {
    runs.at({row.scenario, row.leg, row.verdict}) += row.count;
    // increase() sees a first failure only if there was a zero before it.
    runs.at({row.scenario, row.leg, std::string(toString(Verdict::kFail))});
  }

  MetricFamilyBuilder faults(MetricType::Counter, "moonquake_faults_fired_total", {"action"},
                             "Faults that fired in recorded runs.");
  for (const HistoryTotals::FaultCount& row : totals.faults) faults.at({row.action}) += row.fired;

  MetricFamilyBuilder legs(MetricType::Gauge, "moonquake_leg_last_success_timestamp_seconds",
                           {"leg"},
                           "When the leg last ran whole with no failure, or 0 if it never has.");
  for (const HistoryTotals::LegLastSuccess& leg : totals.legs)
    legs.at({leg.name}) = leg.last_success;

  MetricFamilyBuilder ratios(MetricType::Gauge, "moonquake_benchmark_ratio", {"case", "baseline"},
                             "The latest result of a benchmark, as a ratio to its baseline.");
  for (const BenchmarkRatio& row : totals.benchmarks)
    ratios.at({row.name, row.baseline}) = row.ratio;

  for (const MetricFamilyBuilder* family : {&runs, &faults, &legs, &ratios})
    families.push_back(family->build());
}

void addTrends(const std::vector<BenchmarkTrend>& trends, MetricFamilies& families) {
  MetricFamilyBuilder by_commit(MetricType::Gauge, "moonquake_benchmark_commit_ratio",
                                {"case", "baseline", "leg", "commit", "recorded"},
                                "A benchmark's latest ratio at each of its recent commits.");
  MetricFamilyBuilder met(
      MetricType::Gauge, "moonquake_benchmark_target_met", {"case", "baseline", "leg"},
      "1 if the latest ratio meets the benchmark's target, and 0 if it misses it.");
  for (const BenchmarkTrend& trend : trends) {
    const BenchmarkRatio& last = trend.back().measured;
    if (last.target > 0)
      met.at({last.name, last.baseline, last.build.leg}) = last.meetsTarget() ? 1 : 0;
    std::set<std::string_view> commits;
    for (auto point = trend.rbegin(); point != trend.rend() && commits.size() < kMaxCommits;
         ++point) {
      const std::string& commit = point->measured.build.commit;
      if (!commits.insert(commit).second) continue;
      by_commit.at({last.name, last.baseline, last.build.leg, commit, utcText(point->time)}) =
          point->measured.ratio;
    }
  }
  families.push_back(by_commit.build());
  families.push_back(met.build());
}

void addFailures(const CiRunAssessment& assessment, std::time_t now, MetricFamilies& families) {
  MetricFamilyBuilder open(MetricType::Gauge, "moonquake_failures_open", {"class", "kind"},
                           "Failure signatures that are not fixed.");
  MetricFamilyBuilder ages(MetricType::Gauge, "moonquake_failure_age_seconds", {"signature"},
                           "Time since an open failure appeared, or came back.");
  for (const FailureAssessment& assessed : assessment.failures) {
    if (assessed.status == FailureStatus::kFixed) continue;
    ++open.at({std::string(toString(assessed.failure_class)), assessed.failure.kind});
    // The run's time may come from another machine's clock, and so lie in the future.
    ages.at({assessed.failure.signature}) = std::max<std::time_t>(now - assessed.first_bad.time, 0);
  }
  families.push_back(open.build());
  families.push_back(ages.build());
}

}  // namespace

MetricFamilies readHistoryMetrics(const std::string& path, std::time_t now) {
  const History history(path, History::OpenMode::kRead);
  MetricFamilies families = {readableMetric(true)};
  addTotals(history.totals(), families);
  addTrends(history.trends(), families);
  addFailures(assess(history), now, families);
  return families;
}

MetricFamilies unreadableHistoryMetrics() { return {readableMetric(false)}; }

std::string toPrometheusText(const MetricFamilies& families) {
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace moonquake::reports
