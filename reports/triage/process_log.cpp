#include "reports/triage/process_log.h"

#include <algorithm>
#include <utility>

#include "reports/triage/log_parser.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxOpenReports = 6;
constexpr std::size_t kMaxSuspendedCases = 32;
/// At most this many unrelated lines may come between two lines of one report.
constexpr int kMaxLineGap = 200;

}  // namespace

StackTrace ProcessLog::newStack() const { return StackTrace(log_.filter()); }

FailureSighting ProcessLog::newSighting(std::string_view line, std::string_view kind) const {
  FailureSighting sighting = log_.newSighting(source_);
  if (!current_case_.empty()) sighting.test = current_case_;
  sighting.failure.kind = kind;
  sighting.failure.title = line;
  sighting.addToExcerpt(line);
  return sighting;
}

void ProcessLog::add(FailureSighting sighting) {
  if (mergeIntoAbortMessage(sighting)) return;
  if (!sighting.precedes_abort) return log_.add(std::move(sighting));
  if (abort_message_) log_.add(std::move(*abort_message_));
  abort_message_ = std::move(sighting);
}

bool ProcessLog::mergeIntoAbortMessage(const FailureSighting& sighting) {
  if (!abort_message_ || sighting.failure.kind != "abort") return false;
  FailureSighting& message = *abort_message_;
  if (sighting.test != message.test || sighting.line_number > message.line_number + kMaxLineGap)
    return false;
  if (sighting.failure.frames.size() <= message.failure.frames.size()) return true;
  // A message with no location in the program, such as a library's assertion, needs the stack's
  // location and key.
  if (message.failure.location.empty()) {
    message.key += sighting.key;
    message.failure.location = sighting.failure.location;
  }
  message.failure.frames = sighting.failure.frames;
  message.addToExcerpt(sighting.failure.excerpt);
  return true;
}

void ProcessLog::openReport(std::unique_ptr<ReportParser> report) {
  closeInterruptible();
  if (reports_.size() == kMaxOpenReports) closeReport(kMaxOpenReports - 1);
  reports_.insert(reports_.begin(), {std::move(report)});
}

void ProcessLog::beginCase(std::string_view name) {
  suspendCase();
  current_case_ = cleanTestName(name);
}

void ProcessLog::endCase(std::string_view name) {
  closeInterruptible();
  if (name == current_case_) return current_case_.clear();
  const auto suspended = std::ranges::find(suspended_cases_, name, &FailureSighting::test);
  if (suspended != suspended_cases_.end()) suspended_cases_.erase(suspended);
}

void ProcessLog::suspendCase() {
  closeInterruptible();
  if (current_case_.empty()) return;
  if (suspended_cases_.size() == kMaxSuspendedCases) {
    add(std::move(suspended_cases_.front()));
    suspended_cases_.erase(suspended_cases_.begin());
  }
  FailureSighting& hang = suspended_cases_.emplace_back(
      newSighting(current_case_ + " began, and no line says that it ended"));
  hang.describeByTest("hang");
  hang.rank = SightingRank::kTestUnfinished;
  current_case_.clear();
}

bool ProcessLog::offerToReports(const LogLine& line) {
  if (reports_.size() > 1) {
    const auto owner = std::ranges::find_if(
        reports_, [&line](const OpenReport& open) { return open.report->recognises(line); });
    if (owner != reports_.end()) std::rotate(reports_.begin(), owner, owner + 1);
  }
  for (std::size_t i = 0; i < reports_.size();) {
    const ReportParser::LineResult result = reports_[i].report->parseLine(line);
    if (result == ReportParser::LineResult::kConsumedAndEnded) {
      closeReport(i);
      return true;
    }
    if (result == ReportParser::LineResult::kConsumed) {
      reports_[i].lines_since_match = 0;
      std::rotate(reports_.begin(), reports_.begin() + i, reports_.begin() + i + 1);
      return true;
    }
    if (result == ReportParser::LineResult::kIgnoredAndEnded ||
        ++reports_[i].lines_since_match > kMaxLineGap) {
      closeReport(i);
    } else {
      ++i;
    }
  }
  return false;
}

void ProcessLog::closeReport(std::size_t index) {
  const std::unique_ptr<ReportParser> report = std::move(reports_[index].report);
  reports_.erase(reports_.begin() + index);
  report->finish(*this);
}

void ProcessLog::closeInterruptible() {
  for (std::size_t i = reports_.size(); i-- > 0;) {
    if (reports_[i].report->isInterruptible()) closeReport(i);
  }
}

void ProcessLog::finishReports() {
  while (hasOpenReport()) closeReport(reports_.size() - 1);
  if (abort_message_) log_.add(*std::exchange(abort_message_, std::nullopt));
}

void ProcessLog::end() {
  finishReports();
  suspendCase();
  for (FailureSighting& hang : std::exchange(suspended_cases_, {})) add(std::move(hang));
}

}  // namespace moonquake::reports
