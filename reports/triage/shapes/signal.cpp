// Recognises the stack that a program's own signal handler prints, in the formats of glog, absl,
// folly and UCX.
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::signal_shape {
namespace {

constexpr std::string_view kMarker =
    R"(\*\*\* (?:SIG[A-Z]+ |Signal \d+ \(SIG|Check failure stack trace)|Caught signal \d+ \()";

const Regex kName(R"(\*\*\* (?:Signal \d+ \()?SIG([A-Z]+)|Caught signal (\d+))");
// absl puts the frame's size, or "(unknown)", before the function.
const Regex kFrame(R"((?:^|\s)@ +(?:0x)?[[:xdigit:]]+(?: +(?:\d+|\(unknown\)) )? *(.*))");
const Regex kUcxFrame(R"(^ *\d+ 0x[[:xdigit:]]{16} (\S+) +(.*))");
const Regex kEnd(R"(^={17}$|@ \.\.\. and at least)");

std::string signalOf(std::string_view line) {
  const RegexMatch name = kName.find(line);
  if (!name) return "ABRT";
  if (name[2] == "8") return "FPE";
  return std::string(name[2] == "11" ? "SEGV" : truncateUtf8(name[1], 8));
}

class SignalStackParser : public ReportParser {
 public:
  SignalStackParser(ProcessLog& process, std::string_view line)
      : sighting_(process.newSighting(line)), signal_(signalOf(line)), stack_(process.newStack()) {}

  LineResult parseLine(const LogLine& line) override {
    if (line.has_marker && kName.foundIn(line.text)) return LineResult::kIgnoredAndEnded;
    if (const RegexMatch frame = kFrame.find(line.text)) {
      stack_.add(frame[1], "");
    } else if (const RegexMatch ucx = kUcxFrame.find(line.text)) {
      stack_.add(ucx[1], ucx[2]);
    } else {
      return kEnd.foundIn(line.text) ? LineResult::kConsumedAndEnded : LineResult::kIgnored;
    }
    sighting_.addToExcerpt(line.text);
    return LineResult::kConsumed;
  }

  void finish(ProcessLog& process) override {
    describeSignal(sighting_, signal_, stack_);
    process.add(std::move(sighting_));
  }

 private:
  FailureSighting sighting_;
  std::string signal_;
  StackTrace stack_;
};

bool begin(std::string_view line, ProcessLog& process) {
  process.openReport(std::make_unique<SignalStackParser>(process, line));
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::signal_shape
