#include "reports/results/trend.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxRunsCompared = 10;
constexpr std::size_t kMinRunsCompared = 3;
/// This applies to a benchmark that does not measure its own noise.
constexpr std::size_t kMinRunsWithoutNoise = 5;
/// About thirty benchmarks are checked each night, each on few points, and a false alarm should be
/// rare.
constexpr double kDeviations = 4;
constexpr double kMinChange = 0.05;

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double standardDeviationOf(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / (count - 1));
}

/// Compares each point with the recent usual ratios of one setup. A slowdown never becomes part of
/// that reference, so it is reported until it is fixed.
class SlowdownDetector {
 public:
  void addPoint(TrendPoint& point) {
    const BenchmarkRatio& current = point.measured;
    point.usual = point.limit = 0;
    point.slow = false;
    if (reference_.size() < (current.noise > 0 ? kMinRunsCompared : kMinRunsWithoutNoise)) {
      return reference_.push_back(&current);
    }
    std::vector<double> logs;
    std::vector<double> noises;
    for (const BenchmarkRatio* earlier : reference_) {
      logs.push_back(std::log(std::max(earlier->ratio, 1e-9)));
      noises.push_back(earlier->noise);
    }
    const double noise = std::max({standardDeviationOf(logs), medianOf(noises), current.noise});
    const double factor = std::clamp(std::exp(kDeviations * noise), 1 + kMinChange, 1e9);
    point.usual = std::exp(medianOf(logs));
    const double low = point.usual / factor;
    const double high = point.usual * factor;
    // A cost that is close to zero may double without meaning anything.
    point.limit = current.lower_is_better ? std::max(high, point.usual + kMinChange) : low;
    point.slow =
        current.lower_is_better ? current.ratio > point.limit : current.ratio < point.limit;
    if (current.lower_is_better ? current.ratio < low : current.ratio > high)
      return addImprovement(current);
    improvements_.clear();
    if (point.slow) return;
    reference_.push_back(&current);
    if (reference_.size() > kMaxRunsCompared) reference_.erase(reference_.begin());
  }

 private:
  /// Improvements are collected apart, and replace the reference once they last. Mixed with earlier
  /// runs they would look like noise, and their loss would go unnoticed.
  void addImprovement(const BenchmarkRatio& current) {
    improvements_.push_back(&current);
    if (improvements_.size() == kMinRunsCompared) reference_ = std::exchange(improvements_, {});
  }

  std::vector<const BenchmarkRatio*> reference_;
  std::vector<const BenchmarkRatio*> improvements_;
};

auto trendKeyOf(const TrendPoint& point) {
  return std::tie(point.measured.name, point.measured.baseline, point.measured.build.leg);
}

}  // namespace

BenchmarkTrend& appendToTrend(std::vector<BenchmarkTrend>& trends, TrendPoint point) {
  const auto found = std::find_if(
      trends.rbegin(), trends.rend(),
      [&point](const BenchmarkTrend& trend) { return trendKeyOf(trend[0]) == trendKeyOf(point); });
  BenchmarkTrend& trend = found != trends.rend() ? *found : trends.emplace_back();
  trend.push_back(std::move(point));
  return trend;
}

void markSlowdowns(BenchmarkTrend& trend) {
  std::map<std::pair<std::string, bool>, SlowdownDetector> detectors;
  for (TrendPoint& point : trend) {
    detectors[{point.measured.setup, point.measured.lower_is_better}].addPoint(point);
  }
}

}  // namespace moonquake::reports
