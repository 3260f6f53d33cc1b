#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "harness/cli/campaign/console.h"
#include "harness/cli/campaign/summary.h"
#include "harness/cli/command.h"
#include "reports/html/html.h"
#include "reports/junit/junit.h"
#include "reports/merge/merge.h"
#include "reports/merge/replace.h"
#include "reports/results/file.h"

namespace moonquake::cli {
namespace {

int report(const Arguments& arguments) {
  const std::filesystem::path out = arguments.get("--out").value_or("");
  if (out.empty()) throw UsageError("report needs --out DIR, the folder to write to");
  const std::vector<std::string> files = reports::findResults(arguments.operands, out);
  std::vector<reports::Results> parts;
  parts.reserve(files.size());
  for (const std::string& file : files) parts.push_back(reports::readResults(file));
  reports::Results merged = reports::merge(std::move(parts));

  reports::ResultsWriter writer(out);
  reports::replaceFile(out / "junit.xml", reports::toJunit(merged));
  reports::replaceFile(out / "index.html", reports::toHtml(merged));
  Tally tally;
  for (const reports::Run& run : std::exchange(merged.runs, {})) {
    tally.add(run.verdict);
    writer.add(run);
  }
  writer.finish(merged);

  print(stdout,
        fmt::format("{} in {}{}\nreport: {}\n", tally.text(), countOf(files.size(), "file"),
                    merged.interrupted
                        ? "; runs are missing: a campaign was interrupted, or a shard is absent"
                        : "",
                    (out / "index.html").native()));
  const int status = exitStatus(tally);
  return status == kExitPassed && merged.interrupted ? kExitInconclusive : status;
}

}  // namespace

Command reportCommand() {
  return {.name = "report",
          .help = "Merge results, and write them as JSON, JUnit XML and a web page.",
          .operand = "RESULTS",
          .operand_help = "A results file, or a folder with results*.json in it.",
          .options = {{"--out", "DIR", "Where to write results.json, junit.xml and index.html."}},
          .run = report};
}

}  // namespace moonquake::cli
