// Recognises the stack that a harness process prints when it crashes, in a build with no sanitizer.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports::harness_stack_shape {
namespace {

constexpr std::string_view kMarker = R"(SIG[A-Z]+ in thread ")";

const Regex kOpening(R"(SIG([A-Z]{1,8}) in thread ".*":$)");

class HarnessStackParser : public ReportParser {
 public:
  HarnessStackParser(ProcessLog& process, std::string_view line, std::string_view signal)
      : sighting_(process.newSighting(line)), signal_(signal), stack_(process.newStack()) {
    frames_.expectStack();
  }

  LineResult parseLine(const LogLine& line) override {
    if (!frames_.parseFrame(line.text, &stack_))
      return line.text.empty() ? LineResult::kConsumedAndEnded : LineResult::kIgnored;
    sighting_.addToExcerpt(line.text);
    return LineResult::kConsumed;
  }

  bool recognises(const LogLine& line) const override { return frames_.recognises(line.text); }

  void finish(ProcessLog& process) override {
    describeSignal(sighting_, signal_, stack_);
    process.add(std::move(sighting_));
  }

 private:
  FailureSighting sighting_;
  std::string signal_;
  StackTrace stack_;
  SanitizerFrameParser frames_{SanitizerFrameParser::AddressPresence::kAlways};
};

bool begin(std::string_view line, ProcessLog& process) {
  const RegexMatch opening = kOpening.find(line);
  if (opening) process.openReport(std::make_unique<HarnessStackParser>(process, line, opening[1]));
  return opening.found;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::harness_stack_shape
