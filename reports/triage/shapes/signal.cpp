// The stack that a program's own signal handler prints: glog's, absl's, folly's and UCX's.
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::signal_shape {
namespace {

constexpr std::string_view kCue =
    R"(\*\*\* (?:SIG[A-Z]+ |Signal \d+ \(SIG|Check failure stack trace)|Caught signal \d+ \()";

const Pattern kName(R"(\*\*\* (?:Signal \d+ \()?SIG([A-Z]+)|Caught signal (\d+))");
// absl puts the frame's size, or "(unknown)", before the function.
const Pattern kFrame(R"((?:^|\s)@ +(?:0x)?[[:xdigit:]]+(?: +(?:\d+|\(unknown\)) )? *(.*))");
const Pattern kUcxFrame(R"(^ *\d+ 0x[[:xdigit:]]{16} (\S+) +(.*))");
const Pattern kEnd(R"(^={17}$|@ \.\.\. and at least)");

std::string signalOf(std::string_view line) {
  const Match name = kName.find(line);
  if (!name) return "ABRT";
  if (name[2] == "8") return "FPE";
  return std::string(name[2] == "11" ? "SEGV" : clipped(name[1], 8));
}

class SignalReport : public Report {
 public:
  SignalReport(Process& process, std::string_view line)
      : sighting_(process.sight(line)), signal_(signalOf(line)), stack_(process.newStack()) {}

  Step take(const Line& line) override {
    if (line.cued && kName.in(line.text)) return Step::kPast;
    if (const Match frame = kFrame.find(line.text)) {
      stack_.add(frame[1], "");
    } else if (const Match ucx = kUcxFrame.find(line.text)) {
      stack_.add(ucx[1], ucx[2]);
    } else {
      return kEnd.in(line.text) ? Step::kLast : Step::kNotMine;
    }
    sighting_.quote(line.text);
    return Step::kMine;
  }

  void finish(Process& process) override {
    describeSignal(sighting_, signal_, stack_);
    process.add(std::move(sighting_));
  }

 private:
  Sighting sighting_;
  std::string signal_;
  Stack stack_;
};

bool begin(std::string_view line, Process& process) {
  process.open(std::make_unique<SignalReport>(process, line));
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::signal_shape
