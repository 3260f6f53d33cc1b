#include "reports/merge/run_detail.h"

namespace moonquake::reports {
namespace {

FailureKind kindOf(const Run& run) { return {run.scenario, legOf(run.build), promiseOf(run)}; }

}  // namespace

bool hasDetail(const Run& run) { return !run.events.empty() || run.timeline != Timeline(); }

std::set<const Run*> shownInFull(const Results& merged) {
  const bool small = merged.runs.size() <= DetailFilter::kSmallCampaign;
  std::set<FailureKind> seen;
  std::set<const Run*> shown;
  for (const Run& run : merged.runs) {
    const bool first = run.verdict == Verdict::kFail && seen.insert(kindOf(run)).second;
    if (small || first || hasDetail(run)) shown.insert(&run);
  }
  return shown;
}

std::string promiseOf(const Run& run) {
  return run.verdict != Verdict::kFail || run.violations.empty() ? ""
                                                                 : run.violations.front().promise;
}

void DetailFilter::apply(Run& run) {
  if (small_ || !hasDetail(run)) return;
  const bool kept = run.verdict == Verdict::kFail && ++seen_[kindOf(run)] <= kFailuresKept;
  if (kept) return;
  run.timeline = {};
  run.events = {};
}

void DetailFilter::applyEarly(Run& run) const {
  if (!small_ && run.verdict != Verdict::kFail) run.timeline = {};
}

}  // namespace moonquake::reports
