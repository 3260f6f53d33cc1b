// Packs results for the page. page/model.js unpacks them, and the two must agree.
#include "reports/html/html.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "reports/html/page.h"
#include "reports/html/result_matrix.h"
#include "reports/merge/excerpt.h"
#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMostBytes = 4'800'000;
constexpr std::size_t kMostListed = 20'000;
constexpr std::size_t kMostDescription = 4000;
constexpr std::size_t kMostPoints = 120;

/// With no "<", nothing in the data can end its element or open a comment.
std::string inert(std::string_view json) {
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

std::string pack(const Json& json) {
  return inert(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::int64_t micros(double seconds) { return std::llround(seconds * 1e6); }

Json statsOf(const Stats& stats) {
  return {stats.submitted, stats.completed, stats.failed,
          stats.bytes,     stats.failovers, micros(stats.stall_seconds)};
}

/// What many runs have in common. The replay line is cut where the seed stands in it.
Json setupOf(const Run& run) {
  const std::string flag = " --seed ";
  const std::string seed = std::to_string(run.seed);
  Json replay = Json::array({run.replay});
  if (const std::size_t at = run.replay.find(flag + seed); at != std::string::npos) {
    replay = Json::array({run.replay.substr(0, at + flag.size()),
                          run.replay.substr(at + flag.size() + seed.size())});
  }
  return {run.file, run.mode, run.build.commit, replay};
}

Json rowOf(const Trend& trend) {
  Json points = Json::array();
  for (const TrendPoint& point : std::span(trend).last(std::min(trend.size(), kMostPoints))) {
    const BenchmarkRatio& measured = point.measured;
    points.push_back({measured.build.commit, point.run, measured.ratio, measured.noise, point.usual,
                      point.limit, point.slow});
  }
  const BenchmarkRatio& last = trend.back().measured;
  return {last.name,   last.baseline, last.build.leg, last.lower_is_better,
          last.target, last.setup,    points};
}

/// Named lists, filled in order of importance for as long as there is room.
class Packer {
 public:
  explicit Packer(const Results& merged) : merged_(merged), matrix_(matrixOf(merged)) {}

  std::string packAll(std::span<const Trend> trends) {
    addCells();
    allow(1, 4);
    for (const Trend& trend : trends) add("benchmarks", pack(rowOf(trend)));
    allow(3, 4);
    addRuns();
    allow(1, 4);
    addScenarios();
    allow(3, 4);
    addDetails();
    allow(1, 1);
    addHeadlines();

    std::set<std::string> commits;
    for (const Run& run : merged_.runs) commits.insert(run.build.commit);
    std::string json = R"({"commits":)" + pack(commits);
    json += R"(,"missing":)" + pack(describeMissing(merged_));
    json += R"(,"shard":)" + pack(merged_.shard);
    for (const auto& [name, items] : lists_)
      json.append(",\"" + name + "\":[").append(items) += "]";
    return json + "}";
  }

 private:
  /// Lets the next lists take this fraction of the room that is left.
  void allow(std::size_t parts, std::size_t whole) {
    limit_ = size_ + (kMostBytes - std::min(size_, kMostBytes)) * parts / whole;
  }

  bool add(const std::string& list, const std::string& item) {
    if (size_ + item.size() + 2 > limit_) return false;
    size_ += item.size() + 2;
    std::string& items = lists_[list];
    items.append(items.empty() ? "\n" : ",\n").append(item);
    return true;
  }

  void addCells() {
    for (const Cell& cell : matrix_.cells) {
      add("cells",
          pack({cell.scenario, cell.leg, cell.verdicts, cell.promises, statsOf(cell.stats)}));
    }
  }

  /// Forgets the runs that it has no room to list.
  void addRuns() {
    std::map<std::string, std::size_t> setups;
    std::size_t listed = 0;
    for (; listed < std::min(matrix_.runs.size(), kMostListed); ++listed) {
      const Run& run = *matrix_.runs[listed].run;
      const auto [setup, is_new] = setups.emplace(pack(setupOf(run)), setups.size());
      if (is_new && !add("setups", setup->first)) break;
      // JavaScript's numbers cannot hold every seed.
      const Json row = {matrix_.runs[listed].cell,
                        setup->second,
                        std::to_string(run.seed),
                        run.verdict,
                        promiseOf(run),
                        run.trace_hash,
                        statsOf(run.stats),
                        micros(run.simulated_seconds),
                        micros(run.wall_seconds)};
      if (!add("runs", pack(row))) break;
    }
    matrix_.runs.resize(listed);
  }

  void addScenarios() {
    for (const ScenarioInfo& info : merged_.scenarios) {
      add("scenarios", pack({info.name, excerpt(info.description, kMostDescription), info.source}));
    }
  }

  void addDetails() {
    const std::set<const Run*> shown = shownInFull(merged_);
    for (std::size_t row = 0; row < matrix_.runs.size(); ++row) {
      const Run& run = *matrix_.runs[row].run;
      if (!shown.contains(&run)) continue;
      add("details", "[" + std::to_string(row) + "," + inert(toJson(run)) + "]");
    }
  }

  void addHeadlines() {
    for (std::size_t row = 0; row < matrix_.runs.size(); ++row) {
      const std::string headline = headlineOf(*matrix_.runs[row].run);
      if (!headline.empty()) add("headlines", pack({row, headline}));
    }
  }

  const Results& merged_;
  Matrix matrix_;
  std::map<std::string, std::string> lists_;
  std::size_t size_ = 0;
  std::size_t limit_ = SIZE_MAX;
};

}  // namespace

std::string toHtml(const Results& merged, std::span<const Trend> trends) {
  constexpr std::string_view kMark = "{{data}}";
  std::string page = kPage;
  return page.replace(page.find(kMark), kMark.size(), Packer(merged).packAll(trends));
}

}  // namespace moonquake::reports
