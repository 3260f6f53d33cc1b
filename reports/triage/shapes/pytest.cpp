// Recognises pytest's results, both in its short summary and in the output of -v.
#include "reports/text/formatting.h"
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::pytest_shape {
namespace {

const Regex kSummary(
    R"(^(?:\[gw\d+\] \[ *\d+%\] )?(FAILED|ERROR|PASSED) (\S+\.py::.*?)(?: - .*)?$)");
const Regex kVerbose(R"(^(\S+\.py::.*) (FAILED|ERROR|PASSED)(?: +\[ *\d+%\])?$)");

/// Returns the name as pytest's JUnit file has it: "a/b.py::C::d[e]" becomes "a.b.C.d[e]".
std::string nameOf(std::string_view id) {
  static const Regex kSeparator(R"(\.py::|::|/)");
  const std::size_t parameters = std::min(id.find('['), id.size());
  return cleanTestName(
      kSeparator.replace(id.substr(0, parameters), ".").append(id.substr(parameters)));
}

void addTestResult(ProcessLog& process, std::string_view line, std::string_view id,
                   std::string_view result) {
  const std::string name = nameOf(id);
  process.log().collector().addTestOutcome(
      name, result == "PASSED" ? TestOutcome::kPassed : TestOutcome::kFailed);
  if (result == "PASSED") return;
  FailureSighting sighting = process.newSighting(line);
  sighting.test = name;
  sighting.rank = line.ends_with(result) || line.ends_with("%]") ? SightingRank::kNoDetail
                                                                 : SightingRank::kExitStatus;
  sighting.describeByTest("test-failure");
  sighting.failure.reproduce =
      "pytest " + shellQuote(id.starts_with('-') ? "./" + std::string(id) : id);
  process.add(std::move(sighting));
}

bool begin(std::string_view line, ProcessLog& process) {
  if (const RegexMatch summary = kSummary.find(line)) {
    addTestResult(process, line, summary[2], summary[1]);
    return true;
  }
  const RegexMatch verbose = kVerbose.find(line);
  if (verbose) addTestResult(process, line, verbose[1], verbose[2]);
  return verbose.found;
}

}  // namespace

LogShape shape() { return {R"(\.py::)", begin}; }

}  // namespace moonquake::reports::pytest_shape
