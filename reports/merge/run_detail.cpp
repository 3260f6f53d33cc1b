#include "reports/merge/run_detail.h"

namespace moonquake::reports {
namespace {

FailureGroupKey failureGroupOf(const RunResult& run) {
  return {run.scenario, legOf(run.build), promiseOf(run)};
}

}  // namespace

bool hasDetail(const RunResult& run) { return !run.events.empty() || run.timeline != Timeline(); }

std::set<const RunResult*> shownInFull(const CampaignResults& merged) {
  const bool small = merged.runs.size() <= RunDetailFilter::kSmallCampaign;
  std::set<FailureGroupKey> seen;
  std::set<const RunResult*> shown;
  for (const RunResult& run : merged.runs) {
    const bool first = run.verdict == Verdict::kFail && seen.insert(failureGroupOf(run)).second;
    if (small || first || hasDetail(run)) shown.insert(&run);
  }
  return shown;
}

std::string promiseOf(const RunResult& run) {
  return run.verdict != Verdict::kFail || run.violations.empty() ? ""
                                                                 : run.violations.front().promise;
}

void RunDetailFilter::apply(RunResult& run) {
  if (is_small_campaign_ || !hasDetail(run)) return;
  const bool kept = run.verdict == Verdict::kFail &&
                    ++failure_counts_[failureGroupOf(run)] <= kFailuresKeptPerGroup;
  if (kept) return;
  run.timeline = {};
  run.events = {};
}

void RunDetailFilter::applyEarly(RunResult& run) const {
  if (!is_small_campaign_ && run.verdict != Verdict::kFail) run.timeline = {};
}

}  // namespace moonquake::reports
