#pragma once

#include <algorithm>
#include <utility>

#include "reports/triage/shapes/common.h"

namespace moonquake::reports {

/// Parses a report whose first line says all that matters. Later lines only add to its excerpt.
class ExcerptParser : public ReportParser {
 public:
  /// The report ends before a line that matches `end`. Until then it also consumes the lines that
  /// match `symptoms`, which would otherwise start reports of their own.
  ExcerptParser(FailureSighting sighting, const Regex& end, const Regex* symptoms = nullptr)
      : sighting_(std::move(sighting)), end_(end), symptoms_(symptoms) {}

  LineResult parseLine(const LogLine& line) override {
    if (end_.foundIn(line.text)) return LineResult::kIgnoredAndEnded;
    const bool is_symptom =
        line.has_marker && symptoms_ != nullptr && symptoms_->foundIn(line.text);
    // Other lines are copied to the excerpt but not consumed, since they may belong to another
    // report.
    if ((is_symptom || !line.has_marker) && ++lines_ <= kMaxExcerptLines)
      sighting_.addToExcerpt(line.text);
    return is_symptom ? LineResult::kConsumed : LineResult::kIgnored;
  }

  bool isInterruptible() const override { return symptoms_ == nullptr; }
  void finish(ProcessLog& process) override {
    // A failure that only quotes a sanitizer's error ranks below that sanitizer's own report.
    if (sighting_.failure.excerpt.find("Sanitizer: ") != std::string::npos) {
      sighting_.rank = std::min(sighting_.rank, SightingRank::kCaseFailed);
    }
    process.add(std::move(sighting_));
  }

 private:
  static constexpr std::uint64_t kMaxExcerptLines = 15;

  FailureSighting sighting_;
  const Regex& end_;
  const Regex* symptoms_;
  std::uint64_t lines_ = 0;
};

}  // namespace moonquake::reports
