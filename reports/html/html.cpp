// Packs results into the page's data. page/model.js unpacks them, so the two must agree.
#include "reports/html/html.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "reports/html/page.h"
#include "reports/html/result_matrix.h"
#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/results/json.h"
#include "reports/results/replay.h"
#include "reports/text/json_dump.h"

namespace moonquake::reports {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxPageBytes = 4'800'000;
constexpr std::size_t kMaxRunsListed = 20'000;
constexpr std::size_t kMaxDescriptionBytes = 4000;
constexpr std::size_t kMaxTrendPoints = 120;

/// Escapes every "<", so that nothing in the data can close its script element or open a comment.
std::string escapeForScript(std::string_view json) {
  std::string text;
  for (const char c : json) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

std::string pack(const Json& json) { return escapeForScript(dumpJson(json)); }

std::int64_t toMicros(double seconds) { return std::llround(seconds * 1e6); }

Json statsOf(const RunStats& stats) {
  return {stats.submitted, stats.completed, stats.failed,
          stats.bytes,     stats.failovers, toMicros(stats.stall_seconds)};
}

/// Returns the fields that many runs share. The replay command is split around its seed.
Json setupOf(const RunResult& run) {
  const auto parts = splitReplayAtSeed(run);
  const Json replay =
      parts ? Json::array({parts->before, parts->after}) : Json::array({run.replay});
  return {run.file, run.mode, run.build.commit, replay};
}

Json rowOf(const BenchmarkTrend& trend) {
  Json points = Json::array();
  for (const TrendPoint& point : std::span(trend).last(std::min(trend.size(), kMaxTrendPoints))) {
    const BenchmarkRatio& measured = point.measured;
    points.push_back({measured.build.commit, point.run, measured.ratio, measured.noise, point.usual,
                      point.limit, point.slow});
  }
  const BenchmarkRatio& last = trend.back().measured;
  return {last.name,   last.baseline, last.build.leg, last.lower_is_better,
          last.target, last.setup,    points};
}

/// Builds the page's named lists, in order of importance, until the size limit is reached.
class PageDataPacker {
 public:
  explicit PageDataPacker(const CampaignResults& merged)
      : merged_(merged), matrix_(buildMatrix(merged)) {}

  std::string packAll(std::span<const BenchmarkTrend> trends) {
    addCells();
    reserveFraction(1, 4);
    for (const BenchmarkTrend& trend : trends) add("benchmarks", pack(rowOf(trend)));
    reserveFraction(3, 4);
    addRuns();
    reserveFraction(1, 4);
    addScenarios();
    reserveFraction(3, 4);
    addDetails();
    reserveFraction(1, 1);
    addHeadlines();

    std::set<std::string> commits;
    for (const RunResult& run : merged_.runs) commits.insert(run.build.commit);
    std::string json = R"({"commits":)" + pack(commits);
    json += R"(,"missing":)" + pack(describeMissing(merged_));
    json += R"(,"shard":)" + pack(merged_.shard);
    for (const auto& [name, items] : lists_)
      json.append(",\"" + name + "\":[").append(items) += "]";
    return json + "}";
  }

 private:
  /// Lets the next lists use this fraction of the remaining space.
  void reserveFraction(std::size_t numerator, std::size_t denominator) {
    limit_ = size_ + (kMaxPageBytes - std::min(size_, kMaxPageBytes)) * numerator / denominator;
  }

  bool add(const std::string& list, const std::string& item) {
    if (size_ + item.size() + 2 > limit_) return false;
    size_ += item.size() + 2;
    std::string& items = lists_[list];
    items.append(items.empty() ? "\n" : ",\n").append(item);
    return true;
  }

  void addCells() {
    for (const MatrixCell& cell : matrix_.cells) {
      add("cells",
          pack({cell.scenario, cell.leg, cell.verdicts, cell.promises, statsOf(cell.stats)}));
    }
  }

  /// Runs that do not fit are also removed from the matrix, so that later lists skip them.
  void addRuns() {
    std::map<std::string, std::size_t> setups;
    std::size_t listed = 0;
    for (; listed < std::min(matrix_.runs.size(), kMaxRunsListed); ++listed) {
      const RunResult& run = *matrix_.runs[listed].run;
      const auto [setup, is_new] = setups.emplace(pack(setupOf(run)), setups.size());
      if (is_new && !add("setups", setup->first)) break;
      // The seed is a string, since a JavaScript number cannot hold every 64-bit value.
      const Json row = {matrix_.runs[listed].cell,
                        setup->second,
                        std::to_string(run.seed),
                        run.verdict,
                        promiseOf(run),
                        run.trace_hash,
                        statsOf(run.stats),
                        toMicros(run.simulated_seconds),
                        toMicros(run.wall_seconds)};
      if (!add("runs", pack(row))) break;
    }
    matrix_.runs.resize(listed);
  }

  void addScenarios() {
    for (const ScenarioInfo& info : merged_.scenarios) {
      add("scenarios",
          pack({info.name, excerpt(info.description, kMaxDescriptionBytes), info.source}));
    }
  }

  void addDetails() {
    const std::set<const RunResult*> shown = shownInFull(merged_);
    for (std::size_t row = 0; row < matrix_.runs.size(); ++row) {
      const RunResult& run = *matrix_.runs[row].run;
      if (!shown.contains(&run)) continue;
      add("details", "[" + std::to_string(row) + "," + escapeForScript(toJson(run)) + "]");
    }
  }

  void addHeadlines() {
    for (std::size_t row = 0; row < matrix_.runs.size(); ++row) {
      const std::string headline = headlineOf(*matrix_.runs[row].run);
      if (!headline.empty()) add("headlines", pack({row, headline}));
    }
  }

  const CampaignResults& merged_;
  ResultMatrix matrix_;
  std::map<std::string, std::string> lists_;
  std::size_t size_ = 0;
  std::size_t limit_ = SIZE_MAX;
};

}  // namespace

std::string toHtml(const CampaignResults& merged, std::span<const BenchmarkTrend> trends) {
  constexpr std::string_view kPlaceholder = "{{data}}";
  std::string page = kPage;
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(),
                      PageDataPacker(merged).packAll(trends));
}

}  // namespace moonquake::reports
