// What the C++ runtime prints when nothing catches an exception.
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::exception_shape {
namespace {

const Pattern kOpening(
    R"(terminate called (?:after throwing an instance of '(.*)'|(without an active exception)))"
    R"(|terminating (?:with|due to) uncaught exception of type (\S*[^\s:])(?:: (.*))?)");
const Pattern kWhat(R"(what\(\): +(.*))");

class ExceptionReport : public Report {
 public:
  ExceptionReport(Process& process, std::string_view line, const Match& opening)
      : sighting_(process.sight(line, "exception")),
        type_(parseSymbol(opening[1].empty() ? opening[3] : opening[1]).name),
        what_(clipped(opening[4], kLongest)) {}

  Step take(const Line& line) override {
    const Match what = kWhat.find(line.text);
    if (!what) return Step::kNotMine;
    what_ = clipped(what[1], kLongest);
    sighting_.quote(line.text);
    return Step::kLast;
  }

  bool brief() const override { return true; }

  void finish(Process& process) override {
    sighting_.aborts = true;
    sighting_.key = type_ + " " + generalised(what_);
    sighting_.failure.title = type_.empty() ? "call of std::terminate" : "uncaught " + type_;
    if (!what_.empty()) sighting_.failure.title += " (" + what_ + ")";
    process.add(std::move(sighting_));
  }

 private:
  static constexpr std::size_t kLongest = 160;

  Sighting sighting_;
  std::string type_;
  std::string what_;
};

bool begin(std::string_view line, Process& process) {
  const Match opening = kOpening.find(line);
  if (opening) process.open(std::make_unique<ExceptionReport>(process, line, opening));
  return opening.found;
}

}  // namespace

Shape shape() { return {"terminate called |uncaught exception of type ", begin}; }

}  // namespace moonquake::reports::exception_shape
