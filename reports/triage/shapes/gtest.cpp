// Recognises GoogleTest's console output. A failed test is keyed by its name, without its
// parameters.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::gtest_shape {
namespace {

constexpr std::string_view kMarker =
    R"(\[ +(?:RUN|OK|FAILED|SKIPPED) +\] |(?::\d+|unknown file): Failure$)";

const Regex kStatusLine(R"(\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[^\s,]+))");
const Regex kSuiteFailed(R"(\[ +(FAILED) +\] ([\w/]+): SetUpTest)");
const Regex kFailure(R"((?:(\S+:\d+)|unknown file): Failure$)");
const Regex kEnd(R"(\[ +(?:RUN|OK|FAILED|SKIPPED) +\] |\[-{10}\])");

bool beginFailure(std::string_view line, ProcessLog& process) {
  const RegexMatch failure = kFailure.find(line);
  if (!failure) return false;
  FailureSighting sighting = process.newSighting(line);
  sighting.describeByTest("test-failure");
  if (sighting.test.empty()) {
    // A later line may name the test, and then outranks this sighting.
    sighting.key = fileNameOf(failure[1]);
    sighting.failure.title = "a failure outside any test, in " + sighting.key;
    sighting.rank = SightingRank::kNoDetail;
  }
  sighting.failure.location = shortLocation(failure[1]);
  process.openReport(std::make_unique<ExcerptParser>(std::move(sighting), kEnd));
  return true;
}

bool begin(std::string_view line, ProcessLog& process) {
  RegexMatch status = kStatusLine.find(line);
  if (!status) status = kSuiteFailed.find(line);
  if (!status) return beginFailure(line, process);
  if (status[1] == "RUN") {
    process.beginCase(status[2]);
    return true;
  }
  const std::string name = cleanTestName(status[2]);
  process.endCase(name);
  if (status[1] == "OK") process.log().collector().addTestOutcome(name, TestOutcome::kPassed);
  if (status[1] != "FAILED") return true;
  process.log().collector().addTestOutcome(name, TestOutcome::kFailed);
  FailureSighting sighting = process.newSighting(line);
  sighting.test = name;
  sighting.rank = SightingRank::kCaseFailed;
  sighting.describeByTest("test-failure");
  process.add(std::move(sighting));
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::gtest_shape
