#include "reports/metrics/history_metrics.h"

#include <fmt/chrono.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/history/assessment.h"
#include "reports/text/xml_text.h"

namespace moonquake::reports {
namespace {

using prometheus::MetricType;

/// Each is a series for each benchmark.
constexpr std::size_t kMostCommits = 30;

/// It sorts as the times do.
std::string utcText(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

/// One metric, with one sample for each set of labels.
class Family {
 public:
  Family(MetricType type, std::string name, std::vector<std::string> labels, std::string help)
      : empty_{std::move(name), std::move(help), type, {}}, labels_(std::move(labels)) {}

  /// The sample with these values of the labels. It starts at 0.
  double& at(std::vector<std::string> values) {
    // One label that is not UTF-8 would have Prometheus refuse the whole scrape.
    for (std::string& value : values) value = xmlText(value);
    return samples_[std::move(values)];
  }

  prometheus::MetricFamily collect() const {
    prometheus::MetricFamily family = empty_;
    for (const auto& [values, number] : samples_) {
      prometheus::ClientMetric& sample = family.metric.emplace_back();
      for (std::size_t i = 0; i < values.size(); ++i)
        sample.label.push_back({labels_[i], values[i]});
      (family.type == MetricType::Counter ? sample.counter.value : sample.gauge.value) = number;
    }
    return family;
  }

 private:
  prometheus::MetricFamily empty_;
  std::vector<std::string> labels_;
  std::map<std::vector<std::string>, double> samples_;
};

prometheus::MetricFamily readable(bool is_readable) {
  Family family(MetricType::Gauge, "moonquake_history_readable", {},
                "1 if the history could be read.");
  family.at({}) = is_readable ? 1 : 0;
  return family.collect();
}

void addTotals(const Totals& totals, Families& families) {
  Family runs(MetricType::Counter, "moonquake_runs_total", {"scenario", "leg", "verdict"},
              "Recorded runs of a scenario.");
  for (const Totals::Runs& row : totals.runs) {
    runs.at({row.scenario, row.leg, row.verdict}) += row.count;
    // increase() sees a first failure only if there was a zero before it.
    runs.at({row.scenario, row.leg, std::string(toString(Verdict::kFail))});
  }

  Family faults(MetricType::Counter, "moonquake_faults_fired_total", {"action"},
                "Faults that fired in recorded runs.");
  for (const Totals::Faults& row : totals.faults) faults.at({row.action}) += row.fired;

  Family legs(MetricType::Gauge, "moonquake_leg_last_success_timestamp_seconds", {"leg"},
              "When the leg last ran whole with no failure, or 0 if it never has.");
  for (const Totals::Leg& leg : totals.legs) legs.at({leg.name}) = leg.last_success;

  Family ratios(MetricType::Gauge, "moonquake_benchmark_ratio", {"case", "baseline"},
                "The latest result of a benchmark, as a ratio to its baseline.");
  for (const BenchmarkRatio& row : totals.benchmarks)
    ratios.at({row.name, row.baseline}) = row.ratio;

  for (const Family* family : {&runs, &faults, &legs, &ratios})
    families.push_back(family->collect());
}

void addTrends(const std::vector<Trend>& trends, Families& families) {
  Family by_commit(MetricType::Gauge, "moonquake_benchmark_commit_ratio",
                   {"case", "baseline", "leg", "commit", "recorded"},
                   "A benchmark's latest ratio at each of its recent commits.");
  Family met(MetricType::Gauge, "moonquake_benchmark_target_met", {"case", "baseline", "leg"},
             "1 if the latest ratio meets the benchmark's target, and 0 if it misses it.");
  for (const Trend& trend : trends) {
    const BenchmarkRatio& last = trend.back().measured;
    if (last.target > 0)
      met.at({last.name, last.baseline, last.build.leg}) = last.meetsTarget() ? 1 : 0;
    std::set<std::string_view> commits;
    for (auto point = trend.rbegin(); point != trend.rend() && commits.size() < kMostCommits;
         ++point) {
      const std::string& commit = point->measured.build.commit;
      if (!commits.insert(commit).second) continue;
      by_commit.at({last.name, last.baseline, last.build.leg, commit, utcText(point->time)}) =
          point->measured.ratio;
    }
  }
  families.push_back(by_commit.collect());
  families.push_back(met.collect());
}

void addFailures(const Assessment& assessment, std::time_t now, Families& families) {
  Family open(MetricType::Gauge, "moonquake_failures_open", {"class", "kind"},
              "Failure signatures that are not fixed.");
  Family ages(MetricType::Gauge, "moonquake_failure_age_seconds", {"signature"},
              "Time since an open failure appeared, or came back.");
  for (const Standing& standing : assessment.failures) {
    if (standing.status == FailureStatus::kFixed) continue;
    ++open.at({std::string(toString(standing.failure_class)), standing.failure.kind});
    // Another machine's clock may have dated the run.
    ages.at({standing.failure.signature}) = std::max<std::time_t>(now - standing.first_bad.time, 0);
  }
  families.push_back(open.collect());
  families.push_back(ages.collect());
}

}  // namespace

Families readFamilies(const std::string& path, std::time_t now) {
  const History history(path, History::Access::kRead);
  Families families = {readable(true)};
  addTotals(history.totals(), families);
  addTrends(history.trends(), families);
  addFailures(assess(history), now, families);
  return families;
}

Families unreadableFamilies() { return {readable(false)}; }

std::string toText(const Families& families) {
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace moonquake::reports
