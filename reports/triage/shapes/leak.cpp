// LeakSanitizer's report. Each direct leak is a failure; what it kept alive is not.
#include "reports/triage/shapes/leak.h"

#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports {
namespace leak_shape {
namespace {

const Pattern kHeading(R"((Direct|Indirect) leak of (\d+) byte\(s\) in (\d+) object)");
const Pattern kSummary(R"(SUMMARY: \w+Sanitizer: \d+ byte\(s\) leaked)");

class LeakReport : public Report {
 public:
  explicit LeakReport(Process& process) : process_(process), stack_(process.newStack()) {}

  Step take(const Line& line) override {
    if (const Match heading = line.cued ? kHeading.find(line.text) : Match()) {
      endLeak();
      leak_ = process_.sight(line.text);
      direct_ = heading[1] == "Direct";
      bytes_ = numberOf(heading[2]);
      blocks_ = numberOf(heading[3]);
      frames_.expectStack();
      return Step::kMine;
    }
    if (!leak_ || !frames_.take(line.text, direct_ || !any_direct_ ? &stack_ : nullptr)) {
      return kSummary.in(line.text) ? Step::kLast : Step::kNotMine;
    }
    leak_->quote(line.text);
    return Step::kMine;
  }

  bool recognises(const Line& line) const override {
    return leak_ ? frames_.recognises(line.text) : line.cued && kHeading.in(line.text);
  }

  void finish(Process& process) override {
    endLeak();
    if (any_direct_) return;
    if (!cycle_) {
      cycle_ = process.sight("LeakSanitizer detected memory leaks", "leak");
      cycle_->key = withoutParameters(cycle_->test);
    }
    process.add(std::move(*cycle_));
  }

 private:
  void endLeak() {
    if (!leak_) return;
    describeLeak(*leak_, bytes_, blocks_, stack_);
    stack_.clear();
    if (leak_->test == leak_->suite) nameTestByStack();
    if (direct_) {
      any_direct_ = true;
      process_.add(std::move(*leak_));
    } else if (!cycle_ || leak_->key < cycle_->key) {
      cycle_ = std::move(leak_);
    }
    leak_.reset();
  }

  /// Leaks are reported at exit, when no test is running.
  void nameTestByStack() {
    static const Pattern kBody(R"((\w+?)_(\w+)_Test::TestBody$)");
    for (const std::string& frame : leak_->failure.frames) {
      const Match body = kBody.find(frame);
      const std::string test = std::string(body[1]).append(".").append(body[2]);
      if (body && process_.log().tally().ran(test)) leak_->test = test;
    }
  }

  Process& process_;
  NumberedFrames frames_{NumberedFrames::Addresses::kAlways};
  Stack stack_;
  std::optional<Sighting> leak_;
  /// Blocks that point at each other are all indirect. One stands for them, whatever their order.
  std::optional<Sighting> cycle_;
  std::uint64_t bytes_ = 0;
  std::uint64_t blocks_ = 0;
  bool direct_ = false;
  bool any_direct_ = false;
};

bool begin(std::string_view line, Process& process) {
  auto report = std::make_unique<LeakReport>(process);
  report->take({line, true});
  process.open(std::move(report));
  return true;
}

}  // namespace

Shape shape() {
  return {R"(LeakSanitizer: detected memory leaks|(?:Direct|Indirect) leak of \d+ byte)", begin};
}

}  // namespace leak_shape

void describeLeak(Sighting& sighting, std::uint64_t bytes, std::uint64_t blocks,
                  const Stack& stack) {
  const bool alike = blocks > 0 && bytes % blocks == 0;
  sighting.failure.kind = "leak";
  sighting.firm = true;
  stack.describe(sighting, std::to_string(alike ? bytes / blocks : bytes) + "-byte leak",
                 stack.allocationKey());
}

}  // namespace moonquake::reports
