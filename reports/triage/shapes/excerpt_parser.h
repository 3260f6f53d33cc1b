#pragma once

#include <algorithm>
#include <utility>

#include "reports/triage/shapes/common.h"

namespace moonquake::reports {

/// A report whose first line has said all that matters. The lines after it only add to its excerpt.
class Passage : public Report {
 public:
  /// It ends before a line that matches `end`. Until then it also takes the lines that match
  /// `echoes`, which would otherwise be reports of their own.
  Passage(Sighting sighting, const Pattern& end, const Pattern* echoes = nullptr)
      : sighting_(std::move(sighting)), end_(end), echoes_(echoes) {}

  Step take(const Line& line) override {
    if (end_.in(line.text)) return Step::kPast;
    const bool echo = line.cued && echoes_ != nullptr && echoes_->in(line.text);
    // Other lines are only borrowed, since they may belong to another report.
    if ((echo || !line.cued) && ++lines_ <= kLinesQuoted) sighting_.quote(line.text);
    return echo ? Step::kMine : Step::kNotMine;
  }

  bool brief() const override { return echoes_ == nullptr; }
  void finish(Process& process) override {
    // One that passes on a sanitizer's verdict yields to that sanitizer's own report.
    if (sighting_.failure.excerpt.find("Sanitizer: ") != std::string::npos) {
      sighting_.rank = std::min(sighting_.rank, Rank::kCase);
    }
    process.add(std::move(sighting_));
  }

 private:
  static constexpr std::uint64_t kLinesQuoted = 15;

  Sighting sighting_;
  const Pattern& end_;
  const Pattern* echoes_;
  std::uint64_t lines_ = 0;
};

}  // namespace moonquake::reports
