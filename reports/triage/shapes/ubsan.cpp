// Recognises UndefinedBehaviorSanitizer's error line, with or without a stack. The program may
// continue and pass.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports::ubsan_shape {
namespace {

const Regex kOpening(R"((\S+:\d+(?::\d+)?|<unknown>): runtime error: (.*))");
// Each compiler spells types and orders operands in its own way, so these parts are removed.
const Regex kVariableParts(R"((?:[:']|\bN\b).*)");
const Regex kOperator(R"(overflow: \S+ ([-+*/]) )");

class UbsanReportParser : public ReportParser {
 public:
  UbsanReportParser(ProcessLog& process, std::string_view line, const RegexMatch& opening)
      : sighting_(process.newSighting(line, "undefined-behavior")),
        what_(trimmed(kVariableParts.replace(normalizeMessage(opening[2]), ""))),
        location_(shortLocation(opening[1])),
        stack_(process.newStack()) {
    if (const RegexMatch sign = kOperator.find(opening[2])) what_.append(" of ").append(sign[1]);
    frames_.expectStack();
  }

  LineResult parseLine(const LogLine& line) override {
    if (line.text.find("SUMMARY: UndefinedBehaviorSanitizer") != std::string_view::npos) {
      return LineResult::kConsumedAndEnded;
    }
    if (!frames_.parseFrame(line.text, &stack_)) return LineResult::kIgnored;
    sighting_.addToExcerpt(line.text);
    return LineResult::kConsumed;
  }

  bool isInterruptible() const override { return frames_.awaitsStack(); }
  bool recognises(const LogLine& line) const override { return frames_.recognises(line.text); }

  void finish(ProcessLog& process) override {
    sighting_.counts_if_passed = true;
    sighting_.key = what_ + " @" + fileNameOf(location_) + " ";
    sighting_.failure.title = what_ + " in " + fileNameOf(location_);
    sighting_.failure.location = location_;
    if (stack_.hasOwnFrames()) stack_.describe(sighting_, what_, stack_.key(1));
    process.add(std::move(sighting_));
  }

 private:
  FailureSighting sighting_;
  std::string what_;
  std::string location_;
  StackTrace stack_;
  SanitizerFrameParser frames_{SanitizerFrameParser::AddressPresence::kEither};
};

bool begin(std::string_view line, ProcessLog& process) {
  const RegexMatch opening = kOpening.find(line);
  if (opening) process.openReport(std::make_unique<UbsanReportParser>(process, line, opening));
  return opening.found;
}

}  // namespace

LogShape shape() { return {": runtime error: ", begin}; }

}  // namespace moonquake::reports::ubsan_shape
