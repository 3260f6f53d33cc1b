#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "harness/cli/campaign/console.h"
#include "harness/cli/campaign/summary.h"
#include "harness/cli/command.h"
#include "harness/cli/run_options.h"
#include "reports/html/html.h"
#include "reports/junit/junit.h"
#include "reports/merge/merge.h"
#include "reports/merge/missing.h"
#include "reports/merge/replace.h"
#include "reports/results/file.h"

namespace moonquake::cli {
namespace {

struct Gathered {
  std::vector<reports::Results> parts;
  std::vector<std::string> troubles;  ///< One for each input that gave no results.
};

Gathered gatherResults(const std::vector<std::string>& paths, const std::string& out) {
  Gathered gathered;
  for (const std::string& path : paths) {
    const std::vector<std::string> files = reports::findResults(path, out);
    if (files.empty()) gathered.troubles.push_back(path + " holds no results*.json");
    for (const std::string& file : files) {
      try {
        gathered.parts.push_back(reports::readResults(file));
      } catch (const reports::ResultsError& error) {
        gathered.troubles.emplace_back(error.what());
      }
    }
  }
  return gathered;
}

int report(const Arguments& arguments) {
  const std::filesystem::path out = arguments.get("--out").value_or("");
  if (out.empty()) throw UsageError("report needs --out DIR, the folder to write to");
  const std::uint64_t shards = readCount(arguments, "--shards").value_or(0);
  auto [parts, troubles] = gatherResults(arguments.operands, out);
  const std::size_t files = parts.size();
  reports::Results merged = reports::merge(std::move(parts), shards);
  // Only a lost shard excuses an input that cannot be read, so that none ever goes unreported.
  if (!troubles.empty() && (shards == 0 || merged.missing.empty())) {
    throw reports::ResultsError(troubles.front());
  }
  for (const std::string& trouble : troubles) print(stderr, "moonquake: " + trouble + "\n");

  reports::ResultsWriter writer(out);
  reports::replaceFile(out / "junit.xml", reports::toJunit(merged));
  reports::replaceFile(out / "index.html", reports::toHtml(merged));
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
        fmt::format("{} in {}{}\nreport: {}\n", tally.text(), countOf(files, "file"),
                    merged.interrupted ? "; runs are missing" : "", (out / "index.html").native()));
  const int status = exitStatus(tally);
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
                       "Expect so many of each leg; one that is absent or unreadable is missing."}},
          .run = report};
}

}  // namespace moonquake::cli
