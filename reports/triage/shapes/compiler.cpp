// The first error of a translation unit. The rest are mostly its consequences.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::compiler_shape {
namespace {

constexpr std::string_view kCue = R"([\d)]: (?:fatal |internal compiler )?error: )";

const Pattern kError(
    R"(([^\s:]+(?::\d+(?::\d+)?|\(\d+\))): (?:fatal |internal compiler )?error: (.*))");
const Pattern kEndOfUnit(
    R"(make(?:\[\d+\])?: \*\*\*|errors? generated|compilation terminated|^FAILED: |^ninja: )"
    R"(|^\[[ \d/%]+\] |all warnings being treated|completed with exit code)");

// g++ and clang word an error differently, but name the same thing. The first that matches wins.
const Pattern kMissingHeader(R"(^'?([^\s']+?)'?(?:: No such file| file not found))");
const Pattern kNamed(R"(named '([^']+)')");
const Pattern kCall(R"((?:call to|call of overloaded) '(?:[\w:]*::)?([^'(]+))");
const Pattern kQuoted(R"('([^']+)')");

std::string subjectOf(std::string_view message) {
  static const Pattern kCurly(R"(\xe2\x80[\x98\x99])");
  const std::string text = kCurly.replace(clipped(message, 1000), "'");
  for (const Pattern* pattern : {&kMissingHeader, &kNamed, &kCall, &kQuoted}) {
    if (const Match subject = pattern->find(text)) return std::string(subject[1]);
  }
  return generalised(text);
}

/// The source file of a line such as "a.cpp: In function" or "a.cpp:1:2: error"; not a header.
std::string unitOf(std::string_view line) {
  static const Pattern kUnit(
      R"(([^\s:]+\.(?:c|cc|cpp|cxx|cu)):(?: In |[\d:]+ (?:fatal )?error: ))");
  return fileOf(kUnit.find(line)[1]);
}

/// g++ prints nothing at a unit's end.
class UnitReport : public Passage {
 public:
  UnitReport(Sighting sighting, std::string unit)
      : Passage(std::move(sighting), kEndOfUnit, &kError), unit_(std::move(unit)) {}

  Step take(const Line& line) override {
    const std::string unit = unitOf(line.text);
    return unit_.empty() || unit.empty() || unit == unit_ ? Passage::take(line) : Step::kPast;
  }

 private:
  std::string unit_;
};

bool begin(std::string_view line, Process& process) {
  static const Pattern kLineInBrackets(R"(\((\d+)\)$)");
  const Match error = kError.find(line);
  if (!error) return false;
  const std::string place = shortPlace(kLineInBrackets.replace(error[1], R"(:\1)"));
  Sighting sighting = process.sight(line, "compile-error");
  sighting.failure.nature = Nature::kBuild;
  sighting.failure.location = place;
  sighting.failure.title = "compile error in " + fileOf(place) + ": " + std::string(error[2]);
  sighting.key = fileOf(place) + " " + subjectOf(error[2]);
  process.open(std::make_unique<UnitReport>(std::move(sighting), unitOf(line)));
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::compiler_shape
