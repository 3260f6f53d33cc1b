// The stack that a process of the harness prints as it dies, in a build with no sanitizer.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports::own_stack_shape {
namespace {

constexpr std::string_view kCue = R"(SIG[A-Z]+ in thread ")";

const Pattern kOpening(R"(SIG([A-Z]{1,8}) in thread ".*":$)");

class OwnStackReport : public Report {
 public:
  OwnStackReport(Process& process, std::string_view line, std::string_view signal)
      : sighting_(process.sight(line)), signal_(signal), stack_(process.newStack()) {
    frames_.expectStack();
  }

  Step take(const Line& line) override {
    if (!frames_.take(line.text, &stack_)) return line.text.empty() ? Step::kLast : Step::kNotMine;
    sighting_.quote(line.text);
    return Step::kMine;
  }

  bool recognises(const Line& line) const override { return frames_.recognises(line.text); }

  void finish(Process& process) override {
    describeSignal(sighting_, signal_, stack_);
    process.add(std::move(sighting_));
  }

 private:
  Sighting sighting_;
  std::string signal_;
  Stack stack_;
  NumberedFrames frames_{NumberedFrames::Addresses::kAlways};
};

bool begin(std::string_view line, Process& process) {
  const Match opening = kOpening.find(line);
  if (opening) process.open(std::make_unique<OwnStackReport>(process, line, opening[1]));
  return opening.found;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::own_stack_shape
