// pytest's verdicts: those of its short summary, and those of -v.
#include "reports/text/formatting.h"
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::pytest_shape {
namespace {

const Pattern kSummary(
    R"(^(?:\[gw\d+\] \[ *\d+%\] )?(FAILED|ERROR|PASSED) (\S+\.py::.*?)(?: - .*)?$)");
const Pattern kVerbose(R"(^(\S+\.py::.*) (FAILED|ERROR|PASSED)(?: +\[ *\d+%\])?$)");

/// As pytest's JUnit file has it: "a/b.py::C::d[e]" is "a.b.C.d[e]".
std::string nameOf(std::string_view id) {
  static const Pattern kSeparator(R"(\.py::|::|/)");
  const std::size_t parameters = std::min(id.find('['), id.size());
  return testName(kSeparator.replace(id.substr(0, parameters), ".").append(id.substr(parameters)));
}

void addVerdict(Process& process, std::string_view line, std::string_view id,
                std::string_view verdict) {
  const std::string name = nameOf(id);
  process.log().tally().verdict(name, verdict == "PASSED" ? Outcome::kPassed : Outcome::kFailed);
  if (verdict == "PASSED") return;
  Sighting sighting = process.sight(line);
  sighting.test = name;
  sighting.rank = line.ends_with(verdict) || line.ends_with("%]") ? Rank::kBare : Rank::kVerdict;
  sighting.blameTest("test-failure");
  sighting.failure.reproduce =
      "pytest " + shellWord(id.starts_with('-') ? "./" + std::string(id) : id);
  process.add(std::move(sighting));
}

bool begin(std::string_view line, Process& process) {
  if (const Match summary = kSummary.find(line)) {
    addVerdict(process, line, summary[2], summary[1]);
    return true;
  }
  const Match verbose = kVerbose.find(line);
  if (verbose) addVerdict(process, line, verbose[1], verbose[2]);
  return verbose.found;
}

}  // namespace

Shape shape() { return {R"(\.py::)", begin}; }

}  // namespace moonquake::reports::pytest_shape
