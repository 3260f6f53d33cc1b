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
#include "reports/merge/merge.h"
#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/results/file.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

struct ReportInputs {
  std::vector<reports::CampaignResults> parts;
  std::vector<std::string> errors;                  ///< One for each input that gave no results.
  std::vector<reports::BenchmarkRatio> benchmarks;  ///< Without duplicates. Each has its build.
  std::size_t files = 0;
};

void readInputFile(const std::string& file, ReportInputs& inputs) {
  try {
    inputs.parts.push_back(reports::readResults(file));
  } catch (const reports::ResultsError&) {
    std::optional<reports::BenchmarkResults> measured = reports::readBenchmarks(file);
    if (!measured) throw;
    for (reports::BenchmarkRatio& benchmark : measured->benchmarks) {
      if (benchmark.build == reports::BuildIdentity()) benchmark.build = measured->build;
      benchmark.build.leg = legOf(benchmark.build);
      if (std::ranges::count(inputs.benchmarks, benchmark) > 0) continue;
      inputs.benchmarks.push_back(std::move(benchmark));
    }
  }
  ++inputs.files;
}

/// Returns the history's trends, extended by the benchmarks in the files that it has not recorded.
std::vector<reports::BenchmarkTrend> trendsOf(
    const CommandArguments& arguments, const std::vector<reports::BenchmarkRatio>& benchmarks) {
  std::vector<reports::BenchmarkTrend> trends;
  if (const auto path = arguments.get("--history")) {
    trends = reports::History(*path, reports::History::OpenMode::kRead).trends();
  }
  for (const reports::BenchmarkRatio& benchmark : benchmarks) {
    const auto is_same_point = [&benchmark](const reports::TrendPoint& point) {
      const reports::BenchmarkRatio& other = point.measured;
      return !point.run.empty() &&
             std::tie(other.name, other.baseline, other.ratio) ==
                 std::tie(benchmark.name, benchmark.baseline, benchmark.ratio);
    };
    const auto has_point = [&is_same_point](const auto& trend) {
      return std::ranges::any_of(trend, is_same_point);
    };
    if (std::ranges::none_of(trends, has_point)) markSlowdowns(appendToTrend(trends, {benchmark}));
  }
  return trends;
}

ReportInputs readReportInputs(const std::vector<std::string>& paths, const std::string& out) {
  ReportInputs inputs;
  for (const std::string& path : paths) {
    const std::vector<std::string> files = reports::findResults(path, out);
    if (files.empty()) inputs.errors.push_back(path + " holds no results*.json");
    for (const std::string& file : files) {
      try {
        readInputFile(file, inputs);
      } catch (const reports::ResultsError& error) {
        inputs.errors.emplace_back(error.what());
      }
    }
  }
  return inputs;
}

/// Returns the end of the summary line, which names each expectation that some run did not judge.
std::string notJudgedSuffix(const reports::CampaignResults& merged) {
  constexpr std::size_t kMaxBytes = 1000;
  std::set<std::string> names;
  for (const reports::RunResult& run : merged.runs)
    names.insert(run.not_judged.begin(), run.not_judged.end());
  if (names.empty()) return "";
  return "; " + reports::excerpt(reports::formatNotJudged({names.begin(), names.end()}), kMaxBytes);
}

int report(const CommandArguments& arguments) {
  if (arguments.operands.empty() && !arguments.has("--history")) {
    throw UsageError("report needs a RESULTS file or folder, or else --history");
  }
  const std::filesystem::path out = arguments.get("--out").value_or("");
  if (out.empty()) throw UsageError("report needs --out DIR, the folder to write to");
  const std::uint64_t shards = readCount(arguments, "--shards").value_or(0);
  auto [parts, errors, benchmarks, files] = readReportInputs(arguments.operands, out);
  const std::vector<reports::BenchmarkTrend> trends = trendsOf(arguments, benchmarks);
  const bool only_benchmarks = !trends.empty() && (parts.empty() || !benchmarks.empty());
  reports::CampaignResults merged = reports::merge(std::move(parts), shards);
  // An unreadable input is tolerated only if a shard is reported missing, so that it never goes
  // unreported.
  if (!errors.empty() && (shards == 0 || merged.missing.empty())) {
    throw reports::ResultsError(errors.front());
  }
  for (const std::string& error_text : errors)
    campaign::print(stderr, "moonquake: " + error_text + "\n");

  reports::ResultsWriter writer(out);
  // The benchmarks are written first, since they may have come from the results.json that is about
  // to be replaced.
  if (!benchmarks.empty()) {
    reports::replaceFile(out / "results-benchmarks.json",
                         reports::formatBenchmarks({{}, benchmarks}) + "\n");
  }
  reports::replaceFile(out / "junit.xml", reports::toJunit(merged));
  reports::replaceFile(out / "index.html", reports::toHtml(merged, trends));
  const std::string not_judged = notJudgedSuffix(merged);
  campaign::VerdictCounts counts;
  for (const reports::RunResult& run : std::exchange(merged.runs, {})) {
    counts.add(run.verdict);
    writer.add(run);
  }
  writer.finish(merged);

  for (const std::string& line : reports::describeMissing(merged)) {
    campaign::print(stdout, "MISSING " + line + "\n");
  }
  campaign::print(
      stdout,
      fmt::format("{} in {}{}{}{}\nreport: {}\n", counts.text(), reports::pluralize(files, "file"),
                  trends.empty() ? "" : "; " + reports::pluralize(trends.size(), "benchmark"),
                  merged.interrupted ? "; runs are missing" : "", not_judged,
                  (out / "index.html").native()));
  const int status = only_benchmarks && counts.total() == 0 ? kExitPassed : exitStatus(counts);
  return status == kExitPassed && merged.interrupted ? kExitInconclusive : status;
}

}  // namespace

Subcommand reportCommand() {
  return {
      .name = "report",
      .help = "Merge results, and write them as JSON, JUnit XML and a web page.",
      .operand = "RESULTS",
      .operand_help = "A results file, or a folder with results*.json in it.",
      .options =
          {{"--out", "DIR", "Where to write results.json, junit.xml and index.html."},
           {"--shards", "N",
            "Expect this many shards per leg, and report absent or unreadable ones as missing."},
           {"--history", "DB", "Plot this history's benchmarks by commit."}},
      .run = report,
      .needs_operand = false};
}

}  // namespace moonquake::cli
