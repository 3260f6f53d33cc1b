// CMake's errors, and a build tool that misses a file.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/excerpt_parser.h"

namespace moonquake::reports::cmake_shape {
namespace {

constexpr std::string_view kCue = R"(CMake Error|\*\*\* No rule to make target|ninja: error: )";

const Pattern kErrorAt(R"(CMake Error (?:at|in) (\S+?)(?::(\d+))?(?: \((\w+)\))?:$)");
const Pattern kOneLine(R"((?:CMake Error: |\*\*\* |ninja: error: )(.*))");
const Pattern kEnd(R"(^-- |^Call Stack|completed with exit code)");
const Pattern kEchoes("CMake Error");

class CmakeReport : public Report {
 public:
  explicit CmakeReport(Sighting sighting) : sighting_(std::move(sighting)) {}

  // What went wrong is in the first indented line.
  Step take(const Line& line) override {
    if (!line.text.starts_with("  ")) return kEnd.in(line.text) ? Step::kPast : Step::kNotMine;
    sighting_.key += generalised(line.text);
    sighting_.failure.title.append(": ").append(trimmed(line.text));
    sighting_.quote(line.text);
    described_ = true;
    return Step::kLast;
  }

  void finish(Process& process) override {
    if (!described_) return process.add(std::move(sighting_));
    process.open(std::make_unique<Passage>(std::move(sighting_), kEnd, &kEchoes));
  }

 private:
  Sighting sighting_;
  bool described_ = false;
};

bool begin(std::string_view line, Process& process) {
  Sighting sighting = process.sight(line, "configure-error");
  sighting.failure.nature = Nature::kBuild;
  // A download that failed, say, explains it.
  sighting.rank = Rank::kCase;
  if (const Match at = kErrorAt.find(line)) {
    sighting.key = fileOf(at[1]) + " " + std::string(at[3]) + " ";
    sighting.failure.location = fileOf(at[1]) + (at[2].empty() ? "" : ":") + std::string(at[2]);
    sighting.failure.title = "CMake error in " + fileOf(at[1]);
    process.open(std::make_unique<CmakeReport>(std::move(sighting)));
    return true;
  }
  const Match error = kOneLine.find(line);
  if (!error) return false;
  sighting.key = generalised(error[1]);
  sighting.failure.title = "build error: " + std::string(error[1]);
  process.open(std::make_unique<Passage>(std::move(sighting), kEnd, &kEchoes));
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::cmake_shape
