#include "reports/results/trend.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

namespace moonquake::reports {
namespace {

constexpr std::size_t kMostRunsCompared = 10;
constexpr std::size_t kFewestRunsCompared = 3;
/// For a benchmark that does not measure its own noise.
constexpr std::size_t kFewestRunsWithoutNoise = 5;
/// Some thirty benchmarks are judged each night, on few points, and a false alarm should be rare.
constexpr double kDeviations = 4;
constexpr double kLeastChange = 0.05;

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double deviationOf(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / (count - 1));
}

/// What is usual for one setup. A slowdown never joins it, and so stays one until it is mended.
class Norm {
 public:
  void judge(TrendPoint& point) {
    const BenchmarkRatio& now = point.measured;
    point.usual = point.limit = 0;
    point.slow = false;
    if (usual_.size() < (now.noise > 0 ? kFewestRunsCompared : kFewestRunsWithoutNoise)) {
      return usual_.push_back(&now);
    }
    std::vector<double> logs;
    std::vector<double> noises;
    for (const BenchmarkRatio* earlier : usual_) {
      logs.push_back(std::log(std::max(earlier->ratio, 1e-9)));
      noises.push_back(earlier->noise);
    }
    const double noise = std::max({deviationOf(logs), medianOf(noises), now.noise});
    const double factor = std::clamp(std::exp(kDeviations * noise), 1 + kLeastChange, 1e9);
    point.usual = std::exp(medianOf(logs));
    const double low = point.usual / factor;
    const double high = point.usual * factor;
    // A cost that is next to nothing may double and mean nothing.
    point.limit = now.lower_is_better ? std::max(high, point.usual + kLeastChange) : low;
    point.slow = now.lower_is_better ? now.ratio > point.limit : now.ratio < point.limit;
    if (now.lower_is_better ? now.ratio < low : now.ratio > high) return noteGain(now);
    gains_.clear();
    if (point.slow) return;
    usual_.push_back(&now);
    if (usual_.size() > kMostRunsCompared) usual_.erase(usual_.begin());
  }

 private:
  /// Mixed with the runs before it, a gain would pass for noise, and its loss would go unseen.
  void noteGain(const BenchmarkRatio& now) {
    gains_.push_back(&now);
    if (gains_.size() == kFewestRunsCompared) usual_ = std::exchange(gains_, {});
  }

  std::vector<const BenchmarkRatio*> usual_;
  std::vector<const BenchmarkRatio*> gains_;
};

auto seriesOf(const TrendPoint& point) {
  return std::tie(point.measured.name, point.measured.baseline, point.measured.build.leg);
}

}  // namespace

Trend& extend(std::vector<Trend>& trends, TrendPoint point) {
  const auto found = std::find_if(trends.rbegin(), trends.rend(), [&point](const Trend& trend) {
    return seriesOf(trend[0]) == seriesOf(point);
  });
  Trend& trend = found != trends.rend() ? *found : trends.emplace_back();
  trend.push_back(std::move(point));
  return trend;
}

void judge(Trend& trend) {
  std::map<std::pair<std::string, bool>, Norm> norms;
  for (TrendPoint& point : trend) {
    norms[{point.measured.setup, point.measured.lower_is_better}].judge(point);
  }
}

}  // namespace moonquake::reports
