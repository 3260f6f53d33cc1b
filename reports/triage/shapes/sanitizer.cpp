// A report by AddressSanitizer, ThreadSanitizer or MemorySanitizer, or a signal that one caught.
#include <algorithm>

#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports::sanitizer_shape {
namespace {

const Pattern kOpening(
    R"((?:ERROR|WARNING): (?:Address|HWAddress|Thread|Memory|Leak|UndefinedBehavior)Sanitizer: )"
    R"((?:attempting )?(data race|thread leak|[A-Z]+\b|[\w-]+-[\w-]+|[a-z]+(?: [a-z]+){0,3}))");
const Pattern kSignal("^[A-Z]+$");
const Pattern kSummary(R"(SUMMARY: \w+Sanitizer: )");
// These stacks say what the bug is...
const Pattern kKeyHeading(
    R"((?i:(?:read|write) of size \d+ at )|freed by thread|acquired here while holding)");
// ...and these only how it came about.
const Pattern kOtherHeading(
    R"(allocated by|(?:created|acquired|stored to memory) (?:by|at)|Location is|in frame$)"
    R"(|As if synchronized|value was created|and previously)");
// When two reports are open, these can only be for one of them.
const Pattern kAccess("(?:READ|WRITE) of size ");
const Pattern kAllocation("(?:freed|allocated) by thread .*here:");
const Pattern kOfThreads("(?:ead|rite) of size |acquired |Location is|As if synchronized");
const Pattern kOfFreed("freed by|previously allocated");

class SanitizerReport : public Report {
 public:
  SanitizerReport(Process& process, std::string_view line, std::string_view what)
      : sighting_(process.sight(line)),
        what_(what),
        stacks_{process.newStack()},
        of_threads_(line.find("ThreadSanitizer") != std::string_view::npos),
        frames_(of_threads_ ? NumberedFrames::Addresses::kNever
                            : NumberedFrames::Addresses::kAlways) {
    frames_.notePc(line);
    frames_.expectStack();
  }

  Step take(const Line& line) override {
    if (line.cued && kOpening.in(line.text)) return Step::kNotMine;
    if (!frames_.take(line.text, wanted_ ? &stacks_.back() : nullptr)) {
      if (kSummary.in(line.text)) return summarises(line.text) ? Step::kLast : Step::kNotMine;
      if (of_threads_ ? kAccess.in(line.text) || kAllocation.in(line.text)
                      : kOfThreads.in(line.text)) {
        return Step::kNotMine;
      }
      const bool key = kKeyHeading.in(line.text);
      if (!key && !kOtherHeading.in(line.text)) return Step::kNotMine;
      beginStack(key);
    }
    if (wanted_) sighting_.quote(line.text);
    return Step::kMine;
  }

  bool recognises(const Line& line) const override {
    if (kAccess.in(line.text)) return frames_.awaitsStack() && stacks_.size() == 1;
    if (kAllocation.in(line.text)) return kOfFreed.in(line.text) == what_.ends_with("free");
    if (kSummary.in(line.text)) return line.text.find(what_) != std::string_view::npos;
    return frames_.recognises(line.text);
  }

  void finish(Process& process) override {
    sighting_.firm = true;
    if (kSignal.in(what_)) {
      describeSignal(sighting_, what_, stacks_[0]);
    } else {
      describeBug();
    }
    process.add(std::move(sighting_));
  }

 private:
  static constexpr std::size_t kMostStacks = 8;

  static bool summarises(std::string_view line) {
    return line.find(" leaked in ") == std::string_view::npos &&
           line.find("undefined-behavior") == std::string_view::npos;
  }

  void beginStack(bool key) {
    if (frames_.awaitsStack() && stacks_.size() == 1 && wanted_ && key) return;
    wanted_ = key && stacks_.size() < kMostStacks;
    if (wanted_) stacks_.emplace_back(stacks_[0]).clear();
    frames_.expectStack();
  }

  void describeBug() {
    std::string& kind = sighting_.failure.kind = what_;
    std::ranges::replace(kind, ' ', '-');
    if (kind == "stack-overflow")
      return stacks_[0].describe(sighting_, kind, stacks_[0].recursionKey());
    if (kind != "data-race" && kind != "lock-order-inversion") {
      // Who freed the block beside an overflow is chance.
      const bool freed = kind.ends_with("free") && stacks_.size() > 1 && stacks_[1].hasOwnFrames();
      return stacks_[0].describe(sighting_, what_,
                                 stacks_[0].key(2) + (freed ? "/ " + stacks_[1].key(1) : ""));
    }
    // Which thread came first is chance, and so is whether the earlier one's stack was kept.
    std::erase_if(stacks_, [this](const Stack& stack) {
      return &stack != stacks_.data() && stack.key(1).empty();
    });
    std::ranges::sort(stacks_, {}, [](const Stack& stack) {
      return std::pair(!stack.hasOwnFrames(), stack.key(1));
    });
    std::string key;
    for (const Stack& stack : stacks_) key += stack.key(1) + "/ ";
    stacks_[0].describe(sighting_, what_, key);
    if (stacks_.back().top() != stacks_[0].top()) {
      sighting_.failure.title += " and " + stacks_.back().top();
    }
  }

  Sighting sighting_;
  std::string what_;
  std::vector<Stack> stacks_;
  bool of_threads_;
  NumberedFrames frames_;
  bool wanted_ = true;
};

bool begin(std::string_view line, Process& process) {
  constexpr std::size_t kLongestKind = 60;
  const Match opening = kOpening.find(line);
  if (!opening || opening[1] == "detected memory leaks") return false;
  process.open(std::make_unique<SanitizerReport>(process, line, clipped(opening[1], kLongestKind)));
  return true;
}

}  // namespace

Shape shape() { return {R"((?:ERROR|WARNING): \w+Sanitizer: )", begin}; }

}  // namespace moonquake::reports::sanitizer_shape
