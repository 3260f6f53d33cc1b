// Recognises a report by AddressSanitizer, ThreadSanitizer or MemorySanitizer, or a signal that one
// of them caught.
#include <algorithm>

#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports::sanitizer_shape {
namespace {

const Regex kOpening(
    R"((?:ERROR|WARNING): (?:Address|HWAddress|Thread|Memory|Leak|UndefinedBehavior)Sanitizer: )"
    R"((?:attempting )?(data race|thread leak|[A-Z]+\b|[\w-]+-[\w-]+|[a-z]+(?: [a-z]+){0,3}))");
const Regex kSignal("^[A-Z]+$");
const Regex kSummary(R"(SUMMARY: \w+Sanitizer: )");
// The stacks under these headings identify the bug.
const Regex kKeyHeading(
    R"((?i:(?:read|write) of size \d+ at )|freed by thread|acquired here while holding)");
// The stacks under these headings only give its background.
const Regex kOtherHeading(
    R"(allocated by|(?:created|acquired|stored to memory) (?:by|at)|Location is|in frame$)"
    R"(|As if synchronized|value was created|and previously)");
// When two reports are open, each of these headings can belong to only one of them.
const Regex kAccess("(?:READ|WRITE) of size ");
const Regex kAllocation("(?:freed|allocated) by thread .*here:");
const Regex kTsanHeading("(?:ead|rite) of size |acquired |Location is|As if synchronized");
const Regex kFreedHeading("freed by|previously allocated");

class SanitizerReportParser : public ReportParser {
 public:
  SanitizerReportParser(ProcessLog& process, std::string_view line, std::string_view what)
      : sighting_(process.newSighting(line)),
        what_(what),
        stacks_{process.newStack()},
        is_tsan_(line.find("ThreadSanitizer") != std::string_view::npos),
        frames_(is_tsan_ ? SanitizerFrameParser::AddressPresence::kNever
                         : SanitizerFrameParser::AddressPresence::kAlways) {
    frames_.notePc(line);
    frames_.expectStack();
  }

  LineResult parseLine(const LogLine& line) override {
    if (line.has_marker && kOpening.foundIn(line.text)) return LineResult::kIgnored;
    if (!frames_.parseFrame(line.text, in_key_stack_ ? &stacks_.back() : nullptr)) {
      if (kSummary.foundIn(line.text))
        return isOwnSummary(line.text) ? LineResult::kConsumedAndEnded : LineResult::kIgnored;
      if (is_tsan_ ? kAccess.foundIn(line.text) || kAllocation.foundIn(line.text)
                   : kTsanHeading.foundIn(line.text)) {
        return LineResult::kIgnored;
      }
      const bool key = kKeyHeading.foundIn(line.text);
      if (!key && !kOtherHeading.foundIn(line.text)) return LineResult::kIgnored;
      beginStack(key);
    }
    if (in_key_stack_) sighting_.addToExcerpt(line.text);
    return LineResult::kConsumed;
  }

  bool recognises(const LogLine& line) const override {
    if (kAccess.foundIn(line.text)) return frames_.awaitsStack() && stacks_.size() == 1;
    if (kAllocation.foundIn(line.text))
      return kFreedHeading.foundIn(line.text) == what_.ends_with("free");
    if (kSummary.foundIn(line.text)) return line.text.find(what_) != std::string_view::npos;
    return frames_.recognises(line.text);
  }

  void finish(ProcessLog& process) override {
    sighting_.counts_if_passed = true;
    if (kSignal.foundIn(what_)) {
      describeSignal(sighting_, what_, stacks_[0]);
    } else {
      describeBug();
    }
    process.add(std::move(sighting_));
  }

 private:
  static constexpr std::size_t kMaxStacks = 8;

  static bool isOwnSummary(std::string_view line) {
    return line.find(" leaked in ") == std::string_view::npos &&
           line.find("undefined-behavior") == std::string_view::npos;
  }

  void beginStack(bool key) {
    if (frames_.awaitsStack() && stacks_.size() == 1 && in_key_stack_ && key) return;
    in_key_stack_ = key && stacks_.size() < kMaxStacks;
    if (in_key_stack_) stacks_.emplace_back(stacks_[0]).clear();
    frames_.expectStack();
  }

  void describeBug() {
    std::string& kind = sighting_.failure.kind = what_;
    std::ranges::replace(kind, ' ', '-');
    if (kind == "stack-overflow")
      return stacks_[0].describe(sighting_, kind, stacks_[0].recursionKey());
    if (kind != "data-race" && kind != "lock-order-inversion") {
      // For an overflow, it is chance who freed the adjacent block, so only a use after free or a
      // double free keys on that stack.
      const bool freed = kind.ends_with("free") && stacks_.size() > 1 && stacks_[1].hasOwnFrames();
      return stacks_[0].describe(sighting_, what_,
                                 stacks_[0].key(2) + (freed ? "/ " + stacks_[1].key(1) : ""));
    }
    // It is chance which thread came first, and whether the earlier thread's stack was kept.
    std::erase_if(stacks_, [this](const StackTrace& stack) {
      return &stack != stacks_.data() && stack.key(1).empty();
    });
    std::ranges::sort(stacks_, {}, [](const StackTrace& stack) {
      return std::pair(!stack.hasOwnFrames(), stack.key(1));
    });
    std::string key;
    for (const StackTrace& stack : stacks_) key += stack.key(1) + "/ ";
    stacks_[0].describe(sighting_, what_, key);
    if (stacks_.back().topFunction() != stacks_[0].topFunction()) {
      sighting_.failure.title += " and " + stacks_.back().topFunction();
    }
  }

  FailureSighting sighting_;
  std::string what_;
  std::vector<StackTrace> stacks_;
  bool is_tsan_;
  SanitizerFrameParser frames_;
  bool in_key_stack_ = true;
};

bool begin(std::string_view line, ProcessLog& process) {
  constexpr std::size_t kMaxKindBytes = 60;
  const RegexMatch opening = kOpening.find(line);
  if (!opening || opening[1] == "detected memory leaks") return false;
  process.openReport(std::make_unique<SanitizerReportParser>(
      process, line, truncateUtf8(opening[1], kMaxKindBytes)));
  return true;
}

}  // namespace

LogShape shape() { return {R"((?:ERROR|WARNING): \w+Sanitizer: )", begin}; }

}  // namespace moonquake::reports::sanitizer_shape
