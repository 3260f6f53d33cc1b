#include "reports/triage/process_log.h"

#include <algorithm>
#include <utility>

#include "reports/triage/log_parser.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMostOpen = 6;
constexpr std::size_t kMostCases = 32;
/// How many lines of others may come between two of one report.
constexpr int kPatience = 200;

}  // namespace

Stack Process::newStack() const { return Stack(log_.filter()); }

Sighting Process::sight(std::string_view line, std::string_view kind) const {
  Sighting sighting = log_.sight(source_);
  if (!case_.empty()) sighting.test = case_;
  sighting.failure.kind = kind;
  sighting.failure.title = line;
  sighting.quote(line);
  return sighting;
}

void Process::add(Sighting sighting) {
  if (completesLastWords(sighting)) return;
  if (!sighting.aborts) return log_.add(std::move(sighting));
  if (last_words_) log_.add(std::move(*last_words_));
  last_words_ = std::move(sighting);
}

bool Process::completesLastWords(const Sighting& sighting) {
  if (!last_words_ || sighting.failure.kind != "abort") return false;
  Sighting& words = *last_words_;
  if (sighting.test != words.test || sighting.line > words.line + kPatience) return false;
  if (sighting.failure.frames.size() <= words.failure.frames.size()) return true;
  // Words that name no place of the program's, such as a library's assertion, need the stack's.
  if (words.failure.location.empty()) {
    words.key += sighting.key;
    words.failure.location = sighting.failure.location;
  }
  words.failure.frames = sighting.failure.frames;
  words.quote(sighting.failure.excerpt);
  return true;
}

void Process::open(std::unique_ptr<Report> report) {
  closeBrief();
  if (reports_.size() == kMostOpen) close(kMostOpen - 1);
  reports_.insert(reports_.begin(), {std::move(report)});
}

void Process::beginCase(std::string_view name) {
  setCaseAside();
  case_ = testName(name);
}

void Process::endCase(std::string_view name) {
  closeBrief();
  if (name == case_) return case_.clear();
  const auto aside = std::ranges::find(set_aside_, name, &Sighting::test);
  if (aside != set_aside_.end()) set_aside_.erase(aside);
}

void Process::setCaseAside() {
  closeBrief();
  if (case_.empty()) return;
  if (set_aside_.size() == kMostCases) {
    add(std::move(set_aside_.front()));
    set_aside_.erase(set_aside_.begin());
  }
  Sighting& hang = set_aside_.emplace_back(sight(case_ + " began, and no line says that it ended"));
  hang.blameTest("hang");
  hang.rank = Rank::kUnfinished;
  case_.clear();
}

bool Process::continues(const Line& line) {
  if (reports_.size() > 1) {
    const auto sure = std::ranges::find_if(
        reports_, [&line](const Open& open) { return open.report->recognises(line); });
    if (sure != reports_.end()) std::rotate(reports_.begin(), sure, sure + 1);
  }
  for (std::size_t i = 0; i < reports_.size();) {
    const Report::Step step = reports_[i].report->take(line);
    if (step == Report::Step::kLast) {
      close(i);
      return true;
    }
    if (step == Report::Step::kMine) {
      reports_[i].lines_missed = 0;
      std::rotate(reports_.begin(), reports_.begin() + i, reports_.begin() + i + 1);
      return true;
    }
    if (step == Report::Step::kPast || ++reports_[i].lines_missed > kPatience) {
      close(i);
    } else {
      ++i;
    }
  }
  return false;
}

void Process::close(std::size_t index) {
  const std::unique_ptr<Report> report = std::move(reports_[index].report);
  reports_.erase(reports_.begin() + index);
  report->finish(*this);
}

void Process::closeBrief() {
  for (std::size_t i = reports_.size(); i-- > 0;) {
    if (reports_[i].report->brief()) close(i);
  }
}

void Process::flush() {
  while (reading()) close(reports_.size() - 1);
  if (last_words_) log_.add(*std::exchange(last_words_, std::nullopt));
}

void Process::end() {
  flush();
  setCaseAside();
  for (Sighting& hang : std::exchange(set_aside_, {})) add(std::move(hang));
}

}  // namespace moonquake::reports
