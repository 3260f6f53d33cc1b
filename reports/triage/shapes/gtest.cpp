// GoogleTest's console output. A failed test is keyed by its name, less its parameters.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::gtest_shape {
namespace {

constexpr std::string_view kCue =
    R"(\[ +(?:RUN|OK|FAILED|SKIPPED) +\] |(?::\d+|unknown file): Failure$)";

const Pattern kMark(R"(\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[^\s,]+))");
const Pattern kSuiteFailed(R"(\[ +(FAILED) +\] ([\w/]+): SetUpTest)");
const Pattern kFailure(R"((?:(\S+:\d+)|unknown file): Failure$)");
const Pattern kEnd(R"(\[ +(?:RUN|OK|FAILED|SKIPPED) +\] |\[-{10}\])");

bool beginFailure(std::string_view line, Process& process) {
  const Match failure = kFailure.find(line);
  if (!failure) return false;
  Sighting sighting = process.sight(line);
  sighting.blameTest("test-failure");
  if (sighting.test.empty()) {
    // A later line may name it, and then outranks this.
    sighting.key = fileOf(failure[1]);
    sighting.failure.title = "a failure outside any test, in " + sighting.key;
    sighting.rank = Rank::kBare;
  }
  sighting.failure.location = shortPlace(failure[1]);
  process.open(std::make_unique<Passage>(std::move(sighting), kEnd));
  return true;
}

bool begin(std::string_view line, Process& process) {
  Match mark = kMark.find(line);
  if (!mark) mark = kSuiteFailed.find(line);
  if (!mark) return beginFailure(line, process);
  if (mark[1] == "RUN") {
    process.beginCase(mark[2]);
    return true;
  }
  const std::string name = testName(mark[2]);
  process.endCase(name);
  if (mark[1] == "OK") process.log().tally().verdict(name, Outcome::kPassed);
  if (mark[1] != "FAILED") return true;
  process.log().tally().verdict(name, Outcome::kFailed);
  Sighting sighting = process.sight(line);
  sighting.test = name;
  sighting.rank = Rank::kCase;
  sighting.blameTest("test-failure");
  process.add(std::move(sighting));
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::gtest_shape
