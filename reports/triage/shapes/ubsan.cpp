// UndefinedBehaviorSanitizer's line, with or without a stack. The program may go on, and pass.
#include "reports/triage/shapes/common.h"
#include "reports/triage/shapes/sanitizer_frame_parser.h"

namespace moonquake::reports::ubsan_shape {
namespace {

const Pattern kOpening(R"((\S+:\d+(?::\d+)?|<unknown>): runtime error: (.*))");
// The compilers spell types, and order operands, each in its own way.
const Pattern kParticulars(R"((?:[:']|\bN\b).*)");
const Pattern kOperator(R"(overflow: \S+ ([-+*/]) )");

class UbsanReport : public Report {
 public:
  UbsanReport(Process& process, std::string_view line, const Match& opening)
      : sighting_(process.sight(line, "undefined-behavior")),
        what_(trimmed(kParticulars.replace(generalised(opening[2]), ""))),
        place_(shortPlace(opening[1])),
        stack_(process.newStack()) {
    if (const Match sign = kOperator.find(opening[2])) what_.append(" of ").append(sign[1]);
    frames_.expectStack();
  }

  Step take(const Line& line) override {
    if (line.text.find("SUMMARY: UndefinedBehaviorSanitizer") != std::string_view::npos) {
      return Step::kLast;
    }
    if (!frames_.take(line.text, &stack_)) return Step::kNotMine;
    sighting_.quote(line.text);
    return Step::kMine;
  }

  bool brief() const override { return frames_.awaitsStack(); }
  bool recognises(const Line& line) const override { return frames_.recognises(line.text); }

  void finish(Process& process) override {
    sighting_.firm = true;
    sighting_.key = what_ + " @" + fileOf(place_) + " ";
    sighting_.failure.title = what_ + " in " + fileOf(place_);
    sighting_.failure.location = place_;
    if (stack_.hasOwnFrames()) stack_.describe(sighting_, what_, stack_.key(1));
    process.add(std::move(sighting_));
  }

 private:
  Sighting sighting_;
  std::string what_;
  std::string place_;
  Stack stack_;
  NumberedFrames frames_{NumberedFrames::Addresses::kEither};
};

bool begin(std::string_view line, Process& process) {
  const Match opening = kOpening.find(line);
  if (opening) process.open(std::make_unique<UbsanReport>(process, line, opening));
  return opening.found;
}

}  // namespace

Shape shape() { return {": runtime error: ", begin}; }

}  // namespace moonquake::reports::ubsan_shape
