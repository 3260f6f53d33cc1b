// Recognises the first error of a translation unit. Later errors are mostly its consequences.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::compiler_shape {
namespace {

constexpr std::string_view kMarker = R"([\d)]: (?:fatal |internal compiler )?error: )";

const Regex kError(
    R"(([^\s:]+(?::\d+(?::\d+)?|\(\d+\))): (?:fatal |internal compiler )?error: (.*))");
const Regex kEndOfUnit(
    R"(make(?:\[\d+\])?: \*\*\*|errors? generated|compilation terminated|^FAILED: |^ninja: )"
    R"(|^\[[ \d/%]+\] |all warnings being treated|completed with exit code)");

// g++ and clang word an error differently, but name the same identifier. The first pattern that
// matches wins.
const Regex kMissingHeader(R"(^'?([^\s']+?)'?(?:: No such file| file not found))");
const Regex kNamed(R"(named '([^']+)')");
const Regex kCall(R"((?:call to|call of overloaded) '(?:[\w:]*::)?([^'(]+))");
const Regex kQuoted(R"('([^']+)')");

std::string subjectOf(std::string_view message) {
  static const Regex kCurly(R"(\xe2\x80[\x98\x99])");
  const std::string text = kCurly.replace(truncateUtf8(message, 1000), "'");
  for (const Regex* pattern : {&kMissingHeader, &kNamed, &kCall, &kQuoted}) {
    if (const RegexMatch subject = pattern->find(text)) return std::string(subject[1]);
  }
  return normalizeMessage(text);
}

/// Returns the source file of a line such as "a.cpp: In function" or "a.cpp:1:2: error". A header
/// does not count.
std::string translationUnitOf(std::string_view line) {
  static const Regex kUnit(R"(([^\s:]+\.(?:c|cc|cpp|cxx|cu)):(?: In |[\d:]+ (?:fatal )?error: ))");
  return fileNameOf(kUnit.find(line)[1]);
}

/// g++ prints nothing at the end of a translation unit, so this also ends at a line about another
/// unit.
class CompileErrorParser : public ExcerptParser {
 public:
  CompileErrorParser(FailureSighting sighting, std::string unit)
      : ExcerptParser(std::move(sighting), kEndOfUnit, &kError), unit_(std::move(unit)) {}

  LineResult parseLine(const LogLine& line) override {
    const std::string unit = translationUnitOf(line.text);
    return unit_.empty() || unit.empty() || unit == unit_ ? ExcerptParser::parseLine(line)
                                                          : LineResult::kIgnoredAndEnded;
  }

 private:
  std::string unit_;
};

bool begin(std::string_view line, ProcessLog& process) {
  static const Regex kLineInBrackets(R"(\((\d+)\)$)");
  const RegexMatch error = kError.find(line);
  if (!error) return false;
  const std::string location = shortLocation(kLineInBrackets.replace(error[1], R"(:\1)"));
  FailureSighting sighting = process.newSighting(line, "compile-error");
  sighting.failure.origin = FailureOrigin::kBuild;
  sighting.failure.location = location;
  sighting.failure.title =
      "compile error in " + fileNameOf(location) + ": " + std::string(error[2]);
  sighting.key = fileNameOf(location) + " " + subjectOf(error[2]);
  process.openReport(
      std::make_unique<CompileErrorParser>(std::move(sighting), translationUnitOf(line)));
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::compiler_shape
