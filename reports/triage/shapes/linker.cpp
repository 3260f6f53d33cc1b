// Recognises the first error of a link by GNU ld, gold or lld.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::linker_shape {
namespace {

constexpr std::string_view kMarker =
    R"(undefined reference to |error: (?:undefined|duplicate) symbol: |multiple definition of )"
    R"(|(?:cannot find|unable to find library) -l)";

const Regex kError(
    R"((undefined|multiple|duplicate) (?:reference to [`']|definition of [`']|symbol: )([^']+))"
    R"(|find(?: library)? (-l[\w.+-]+))");
const Regex kEndOfLink(
    R"(ld returned \d|linker command failed|make(?:\[\d+\])?: \*\*\*|^FAILED: |^ninja: )"
    R"(|completed with exit code)");

bool begin(std::string_view line, ProcessLog& process) {
  const RegexMatch error = kError.find(line);
  if (!error) return false;
  FailureSighting sighting = process.newSighting(line, "link-error");
  if (error[1].empty()) {
    sighting.key = "missing library " + std::string(error[3]);
  } else {
    sighting.key = (error[1] == "undefined" ? "undefined symbol " : "duplicate symbol ") +
                   parseSymbol(error[2]).name;
  }
  sighting.failure.origin = FailureOrigin::kBuild;
  sighting.failure.title = sighting.key;
  process.openReport(std::make_unique<ExcerptParser>(std::move(sighting), kEndOfLink, &kError));
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::linker_shape
