// Recognises CTest's console output: quiet, with --output-on-failure, or with -V.
#include "reports/triage/line_prefix.h"
#include "reports/triage/shapes/common.h"
#include "reports/triage/termination.h"

namespace moonquake::reports::ctest_shape {
namespace {

constexpr std::string_view kMarker =
    R"(Test +#\d+: |Start +\d+: |Test project |% tests passed)"
    R"(|\d - \S.* \((?:Failed|Timeout|SEGFAULT|ILLEGAL|NUMERICAL|Subprocess \w+|Child aborted)\))";

const Regex kStart(R"(^ *Start +(\d+): (.+))");
const Regex kResultLine(R"(Test +#(\d+): (.+?) \.*(?:\*\*\*|   |(Sub|Child))(.*?) +[\d.]+ sec$)");
const Regex kListed(R"(^\s*\d+ - (.+) \(([\w ]+)\)(?: +[\w ]+)?$)");
const Regex kProject(R"(^Test project (?:.*/(build/[^/]+)|(.*))$)");
const Regex kNotRun(R"(^(?:Skipped|Not Run \(Disabled\)))");

/// Returns the source of the lines that -V prefixes with the test's number.
std::string sourceOfTest(const ProcessLog& process, std::string_view number) {
  return process.source() + std::string(number) + ":" + kSourceTagEnd;
}

RunnerTest runnerTestOf(std::string_view name, const LogParser& log) {
  return {cleanTestName(name), ctestCommand(cleanTestName(name), log.test_folder)};
}

void addFailedTest(ProcessLog& process, std::string_view line, const RunnerTest& runner_test,
                   std::string_view status, SightingRank rank) {
  FailureSighting sighting = process.newSighting(line);
  sighting.test = sighting.runner_test = runner_test.name;
  sighting.failure.reproduce = runner_test.reproduce;
  sighting.rank = rank;
  process.log().collector().addTestOutcome(runner_test.name, describeTestStatus(sighting, status));
  if (rank == SightingRank::kNoDetail) sighting.rank = rank;
  process.add(std::move(sighting));
}

void endTest(ProcessLog& process, std::string_view line, const RegexMatch& result) {
  LogParser& log = process.log();
  log.endRunnerTest(process.source());
  log.endRunnerTest(sourceOfTest(process, result[1]));
  const std::string status = std::string(result[3]).append(trimmed(result[4]));
  if (kNotRun.foundIn(status)) return;
  if (status == "Passed")
    return log.collector().addTestOutcome(cleanTestName(result[2]), TestOutcome::kPassed);
  const RunnerTest runner_test = runnerTestOf(result[2], log);
  addFailedTest(process, line, runner_test, status, SightingRank::kExitStatus);
  // --output-on-failure prints the test's output next.
  log.beginRunnerTest(process.source(), runner_test);
}

bool begin(std::string_view line, ProcessLog& process) {
  LogParser& log = process.log();
  if (const RegexMatch start = kStart.find(line)) {
    log.endRunnerTest(process.source());
    log.beginRunnerTest(sourceOfTest(process, start[1]), runnerTestOf(start[2], log));
  } else if (const RegexMatch result = kResultLine.find(line)) {
    endTest(process, line, result);
  } else if (const RegexMatch project = kProject.find(line)) {
    log.test_folder = truncateUtf8(project[1].empty() ? project[2] : project[1], 1000);
  } else if (line.find("% tests passed") != std::string_view::npos) {
    log.endRunnerTest(process.source());
  } else if (const RegexMatch listed = kListed.find(line)) {
    addFailedTest(process, line, runnerTestOf(listed[1], log), listed[2], SightingRank::kNoDetail);
  } else {
    return false;
  }
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::ctest_shape
