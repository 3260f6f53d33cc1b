#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "harness/campaign/campaign_summary.h"
#include "harness/campaign/console.h"
#include "harness/cli/exit_status.h"
#include "harness/cli/run_options.h"
#include "harness/cli/subcommand.h"
#include "reports/history/history.h"
#include "reports/html/html.h"
#include "reports/junit/junit.h"
#include "reports/merge/excerpt.h"
#include "reports/merge/merge.h"
#include "reports/merge/missing_shards.h"
#include "reports/results/file.h"
#include "reports/results/replace.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

struct Gathered {
  std::vector<reports::Results> parts;
  std::vector<std::string> troubles;                ///< One for each input that gave no results.
  std::vector<reports::BenchmarkRatio> benchmarks;  ///< Each once, with its build.
  std::size_t files = 0;
};

void gatherFile(const std::string& file, Gathered& gathered) {
  try {
    gathered.parts.push_back(reports::readResults(file));
  } catch (const reports::ResultsError&) {
    std::optional<reports::BenchmarkResults> measured = reports::readBenchmarks(file);
    if (!measured) throw;
    for (reports::BenchmarkRatio& benchmark : measured->benchmarks) {
      if (benchmark.build == reports::Build()) benchmark.build = measured->build;
      benchmark.build.leg = legOf(benchmark.build);
      if (std::ranges::count(gathered.benchmarks, benchmark) > 0) continue;
      gathered.benchmarks.push_back(std::move(benchmark));
    }
  }
  ++gathered.files;
}

/// The history's, and after them whatever the files have that it has not recorded.
std::vector<reports::Trend> trendsOf(const Arguments& arguments,
                                     const std::vector<reports::BenchmarkRatio>& benchmarks) {
  std::vector<reports::Trend> trends;
  if (const auto path = arguments.get("--history")) {
    trends = reports::History(*path, reports::History::Access::kRead).trends();
  }
  for (const reports::BenchmarkRatio& benchmark : benchmarks) {
    const auto is_it = [&benchmark](const reports::TrendPoint& point) {
      const reports::BenchmarkRatio& other = point.measured;
      return !point.run.empty() &&
             std::tie(other.name, other.baseline, other.ratio) ==
                 std::tie(benchmark.name, benchmark.baseline, benchmark.ratio);
    };
    const auto has_it = [&is_it](const auto& trend) { return std::ranges::any_of(trend, is_it); };
    if (std::ranges::none_of(trends, has_it)) judge(extend(trends, {benchmark}));
  }
  return trends;
}

Gathered gatherResults(const std::vector<std::string>& paths, const std::string& out) {
  Gathered gathered;
  for (const std::string& path : paths) {
    const std::vector<std::string> files = reports::findResults(path, out);
    if (files.empty()) gathered.troubles.push_back(path + " holds no results*.json");
    for (const std::string& file : files) {
      try {
        gatherFile(file, gathered);
      } catch (const reports::ResultsError& error) {
        gathered.troubles.emplace_back(error.what());
      }
    }
  }
  return gathered;
}

/// The end of the verdict's line, which names each expectation that some run did not judge.
std::string notJudgedIn(const reports::Results& merged) {
  constexpr std::size_t kMostBytes = 1000;
  std::set<std::string> names;
  for (const reports::Run& run : merged.runs)
    names.insert(run.not_judged.begin(), run.not_judged.end());
  if (names.empty()) return "";
  return "; " + reports::excerpt(reports::notJudged({names.begin(), names.end()}), kMostBytes);
}

int report(const Arguments& arguments) {
  if (arguments.operands.empty() && !arguments.has("--history")) {
    throw UsageError("report needs a RESULTS file or folder, or else --history");
  }
  const std::filesystem::path out = arguments.get("--out").value_or("");
  if (out.empty()) throw UsageError("report needs --out DIR, the folder to write to");
  const std::uint64_t shards = readCount(arguments, "--shards").value_or(0);
  auto [parts, troubles, benchmarks, files] = gatherResults(arguments.operands, out);
  const std::vector<reports::Trend> trends = trendsOf(arguments, benchmarks);
  const bool only_benchmarks = !trends.empty() && (parts.empty() || !benchmarks.empty());
  reports::Results merged = reports::merge(std::move(parts), shards);
  // Only a lost shard excuses an input that cannot be read, so that none ever goes unreported.
  if (!troubles.empty() && (shards == 0 || merged.missing.empty())) {
    throw reports::ResultsError(troubles.front());
  }
  for (const std::string& trouble : troubles) print(stderr, "moonquake: " + trouble + "\n");

  reports::ResultsWriter writer(out);
  // First, since results.json may be the very file that they came from.
  if (!benchmarks.empty()) {
    reports::replaceFile(out / "results-benchmarks.json",
                         reports::formatBenchmarks({{}, benchmarks}) + "\n");
  }
  reports::replaceFile(out / "junit.xml", reports::toJunit(merged));
  reports::replaceFile(out / "index.html", reports::toHtml(merged, trends));
  const std::string not_judged = notJudgedIn(merged);
  Tally tally;
  for (const reports::Run& run : std::exchange(merged.runs, {})) {
    tally.add(run.verdict);
    writer.add(run);
  }
  writer.finish(merged);

  for (const std::string& line : reports::describeMissing(merged)) {
    print(stdout, "MISSING " + line + "\n");
  }
  print(stdout,
        fmt::format("{} in {}{}{}{}\nreport: {}\n", tally.text(), reports::counted(files, "file"),
                    trends.empty() ? "" : "; " + reports::counted(trends.size(), "benchmark"),
                    merged.interrupted ? "; runs are missing" : "", not_judged,
                    (out / "index.html").native()));
  const int status = only_benchmarks && tally.total() == 0 ? kExitPassed : exitStatus(tally);
  return status == kExitPassed && merged.interrupted ? kExitInconclusive : status;
}

}  // namespace

Command reportCommand() {
  return {.name = "report",
          .help = "Merge results, and write them as JSON, JUnit XML and a web page.",
          .operand = "RESULTS",
          .operand_help = "A results file, or a folder with results*.json in it.",
          .options = {{"--out", "DIR", "Where to write results.json, junit.xml and index.html."},
                      {"--shards", "N",
                       "Expect so many of each leg; one that is absent or unreadable is missing."},
                      {"--history", "DB", "Plot its benchmarks by commit."}},
          .run = report,
          .needs_operand = false};
}

}  // namespace moonquake::cli
