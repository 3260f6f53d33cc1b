// CTest's console output: quiet, with --output-on-failure, or with -V.
#include "reports/triage/line_prefix.h"
#include "reports/triage/shapes/common.h"
#include "reports/triage/termination.h"

namespace moonquake::reports::ctest_shape {
namespace {

constexpr std::string_view kCue =
    R"(Test +#\d+: |Start +\d+: |Test project |% tests passed)"
    R"(|\d - \S.* \((?:Failed|Timeout|SEGFAULT|ILLEGAL|NUMERICAL|Subprocess \w+|Child aborted)\))";

const Pattern kStart(R"(^ *Start +(\d+): (.+))");
const Pattern kVerdict(R"(Test +#(\d+): (.+?) \.*(?:\*\*\*|   |(Sub|Child))(.*?) +[\d.]+ sec$)");
const Pattern kListed(R"(^\s*\d+ - (.+) \(([\w ]+)\)(?: +[\w ]+)?$)");
const Pattern kProject(R"(^Test project (?:.*/(build/[^/]+)|(.*))$)");
const Pattern kNoVerdict(R"(^(?:Skipped|Not Run \(Disabled\)))");

/// The source of the lines that -V begins with the test's number.
std::string sourceOfTest(const Process& process, std::string_view number) {
  return process.source() + std::string(number) + ":" + kTagEnd;
}

Suite suiteOf(std::string_view name, const Log& log) {
  return {testName(name), ctestCommand(testName(name), log.test_folder)};
}

void addVerdict(Process& process, std::string_view line, const Suite& suite,
                std::string_view status, Rank rank) {
  Sighting sighting = process.sight(line);
  sighting.test = sighting.suite = suite.name;
  sighting.failure.reproduce = suite.reproduce;
  sighting.rank = rank;
  process.log().tally().verdict(suite.name, describeVerdict(sighting, status));
  if (rank == Rank::kBare) sighting.rank = rank;
  process.add(std::move(sighting));
}

void endTest(Process& process, std::string_view line, const Match& verdict) {
  Log& log = process.log();
  log.endSuite(process.source());
  log.endSuite(sourceOfTest(process, verdict[1]));
  const std::string status = std::string(verdict[3]).append(trimmed(verdict[4]));
  if (kNoVerdict.in(status)) return;
  if (status == "Passed") return log.tally().verdict(testName(verdict[2]), Outcome::kPassed);
  const Suite suite = suiteOf(verdict[2], log);
  addVerdict(process, line, suite, status, Rank::kVerdict);
  // --output-on-failure prints the test's output next.
  log.beginSuite(process.source(), suite);
}

bool begin(std::string_view line, Process& process) {
  Log& log = process.log();
  if (const Match start = kStart.find(line)) {
    log.endSuite(process.source());
    log.beginSuite(sourceOfTest(process, start[1]), suiteOf(start[2], log));
  } else if (const Match verdict = kVerdict.find(line)) {
    endTest(process, line, verdict);
  } else if (const Match project = kProject.find(line)) {
    log.test_folder = clipped(project[1].empty() ? project[2] : project[1], 1000);
  } else if (line.find("% tests passed") != std::string_view::npos) {
    log.endSuite(process.source());
  } else if (const Match listed = kListed.find(line)) {
    addVerdict(process, line, suiteOf(listed[1], log), listed[2], Rank::kBare);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::ctest_shape
