// Recognises CMake's errors, and a build tool's error about a missing file.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::cmake_shape {
namespace {

constexpr std::string_view kMarker = R"(CMake Error|\*\*\* No rule to make target|ninja: error: )";

const Regex kErrorAt(R"(CMake Error (?:at|in) (\S+?)(?::(\d+))?(?: \((\w+)\))?:$)");
const Regex kOneLine(R"((?:CMake Error: |\*\*\* |ninja: error: )(.*))");
const Regex kEnd(R"(^-- |^Call Stack|completed with exit code)");
const Regex kSymptoms("CMake Error");

class CmakeErrorParser : public ReportParser {
 public:
  explicit CmakeErrorParser(FailureSighting sighting) : sighting_(std::move(sighting)) {}

  // The first indented line says what went wrong.
  LineResult parseLine(const LogLine& line) override {
    if (!line.text.starts_with("  "))
      return kEnd.foundIn(line.text) ? LineResult::kIgnoredAndEnded : LineResult::kIgnored;
    sighting_.key += normalizeMessage(line.text);
    sighting_.failure.title.append(": ").append(trimmed(line.text));
    sighting_.addToExcerpt(line.text);
    described_ = true;
    return LineResult::kConsumedAndEnded;
  }

  void finish(ProcessLog& process) override {
    if (!described_) return process.add(std::move(sighting_));
    process.openReport(std::make_unique<ExcerptParser>(std::move(sighting_), kEnd, &kSymptoms));
  }

 private:
  FailureSighting sighting_;
  bool described_ = false;
};

bool begin(std::string_view line, ProcessLog& process) {
  FailureSighting sighting = process.newSighting(line, "configure-error");
  sighting.failure.origin = FailureOrigin::kBuild;
  // The low rank lets another failure, such as a failed download, explain this one.
  sighting.rank = SightingRank::kCaseFailed;
  if (const RegexMatch at = kErrorAt.find(line)) {
    sighting.key = fileNameOf(at[1]) + " " + std::string(at[3]) + " ";
    sighting.failure.location = fileNameOf(at[1]) + (at[2].empty() ? "" : ":") + std::string(at[2]);
    sighting.failure.title = "CMake error in " + fileNameOf(at[1]);
    process.openReport(std::make_unique<CmakeErrorParser>(std::move(sighting)));
    return true;
  }
  const RegexMatch error = kOneLine.find(line);
  if (!error) return false;
  sighting.key = normalizeMessage(error[1]);
  sighting.failure.title = "build error: " + std::string(error[1]);
  process.openReport(std::make_unique<ExcerptParser>(std::move(sighting), kEnd, &kSymptoms));
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::cmake_shape
