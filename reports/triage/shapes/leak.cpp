// Recognises LeakSanitizer's report. Each direct leak is a failure, and the indirect leaks behind
// it are not.
#include "reports/triage/shapes/leak.h"

#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports {
namespace leak_shape {
namespace {

const Regex kHeading(R"((Direct|Indirect) leak of (\d+) byte\(s\) in (\d+) object)");
const Regex kSummary(R"(SUMMARY: \w+Sanitizer: \d+ byte\(s\) leaked)");

class LeakReportParser : public ReportParser {
 public:
  explicit LeakReportParser(ProcessLog& process) : process_(process), stack_(process.newStack()) {}

  LineResult parseLine(const LogLine& line) override {
    if (const RegexMatch heading = line.has_marker ? kHeading.find(line.text) : RegexMatch()) {
      endLeak();
      leak_ = process_.newSighting(line.text);
      direct_ = heading[1] == "Direct";
      bytes_ = parseNumber(heading[2]);
      blocks_ = parseNumber(heading[3]);
      frames_.expectStack();
      return LineResult::kConsumed;
    }
    if (!leak_ || !frames_.parseFrame(line.text, direct_ || !any_direct_ ? &stack_ : nullptr)) {
      return kSummary.foundIn(line.text) ? LineResult::kConsumedAndEnded : LineResult::kIgnored;
    }
    leak_->addToExcerpt(line.text);
    return LineResult::kConsumed;
  }

  bool recognises(const LogLine& line) const override {
    return leak_ ? frames_.recognises(line.text) : line.has_marker && kHeading.foundIn(line.text);
  }

  void finish(ProcessLog& process) override {
    endLeak();
    if (any_direct_) return;
    if (!cycle_) {
      cycle_ = process.newSighting("LeakSanitizer detected memory leaks", "leak");
      cycle_->key = withoutParameters(cycle_->test);
    }
    process.add(std::move(*cycle_));
  }

 private:
  void endLeak() {
    if (!leak_) return;
    describeLeak(*leak_, bytes_, blocks_, stack_);
    stack_.clear();
    if (leak_->test == leak_->runner_test) nameTestByStack();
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
    static const Regex kBody(R"((\w+?)_(\w+)_Test::TestBody$)");
    for (const std::string& frame : leak_->failure.frames) {
      const RegexMatch body = kBody.find(frame);
      const std::string test = std::string(body[1]).append(".").append(body[2]);
      if (body && process_.log().collector().hasRun(test)) leak_->test = test;
    }
  }

  ProcessLog& process_;
  SanitizerFrameParser frames_{SanitizerFrameParser::AddressPresence::kAlways};
  StackTrace stack_;
  std::optional<FailureSighting> leak_;
  /// Blocks that point at each other are all indirect leaks. The one with the smallest key
  /// represents them, whatever their order.
  std::optional<FailureSighting> cycle_;
  std::uint64_t bytes_ = 0;
  std::uint64_t blocks_ = 0;
  bool direct_ = false;
  bool any_direct_ = false;
};

bool begin(std::string_view line, ProcessLog& process) {
  auto report = std::make_unique<LeakReportParser>(process);
  report->parseLine({line, true});
  process.openReport(std::move(report));
  return true;
}

}  // namespace

LogShape shape() {
  return {R"(LeakSanitizer: detected memory leaks|(?:Direct|Indirect) leak of \d+ byte)", begin};
}

}  // namespace leak_shape

void describeLeak(FailureSighting& sighting, std::uint64_t bytes, std::uint64_t blocks,
                  const StackTrace& stack) {
  const bool equal_sizes = blocks > 0 && bytes % blocks == 0;
  sighting.failure.kind = "leak";
  sighting.counts_if_passed = true;
  stack.describe(sighting, std::to_string(equal_sizes ? bytes / blocks : bytes) + "-byte leak",
                 stack.allocationKey());
}

}  // namespace moonquake::reports
