// Recognises what the C++ runtime prints for an uncaught exception.
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::exception_shape {
namespace {

const Regex kOpening(
    R"(terminate called (?:after throwing an instance of '(.*)'|(without an active exception)))"
    R"(|terminating (?:with|due to) uncaught exception of type (\S*[^\s:])(?:: (.*))?)");
const Regex kWhat(R"(what\(\): +(.*))");

class UncaughtExceptionParser : public ReportParser {
 public:
  UncaughtExceptionParser(ProcessLog& process, std::string_view line, const RegexMatch& opening)
      : sighting_(process.newSighting(line, "exception")),
        type_(parseSymbol(opening[1].empty() ? opening[3] : opening[1]).name),
        what_(truncateUtf8(opening[4], kMaxWhatBytes)) {}

  LineResult parseLine(const LogLine& line) override {
    const RegexMatch what = kWhat.find(line.text);
    if (!what) return LineResult::kIgnored;
    what_ = truncateUtf8(what[1], kMaxWhatBytes);
    sighting_.addToExcerpt(line.text);
    return LineResult::kConsumedAndEnded;
  }

  bool isInterruptible() const override { return true; }

  void finish(ProcessLog& process) override {
    sighting_.precedes_abort = true;
    sighting_.key = type_ + " " + normalizeMessage(what_);
    sighting_.failure.title = type_.empty() ? "call of std::terminate" : "uncaught " + type_;
    if (!what_.empty()) sighting_.failure.title += " (" + what_ + ")";
    process.add(std::move(sighting_));
  }

 private:
  static constexpr std::size_t kMaxWhatBytes = 160;

  FailureSighting sighting_;
  std::string type_;
  std::string what_;
};

bool begin(std::string_view line, ProcessLog& process) {
  const RegexMatch opening = kOpening.find(line);
  if (opening)
    process.openReport(std::make_unique<UncaughtExceptionParser>(process, line, opening));
  return opening.found;
}

}  // namespace

LogShape shape() { return {"terminate called |uncaught exception of type ", begin}; }

}  // namespace moonquake::reports::exception_shape
