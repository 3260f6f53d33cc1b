// Decides how much of each run is kept and shown. A run's detail is its timeline and its events,
// which are most of its size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "reports/results/results.h"
#include "reports/text/utf8.h"

namespace moonquake::reports {

bool hasDetail(const RunResult& run);

/// Returns the runs that a report shows in full and not as one line. These are the runs that have
/// detail, and the first failure of each scenario, leg and promise, which may have crashed before
/// it had any.
std::set<const RunResult*> shownInFull(const CampaignResults& merged);

/// Returns the promise that a failed run is filed under, which is the first that it broke. The
/// result is empty for any other run.
std::string promiseOf(const RunResult& run);

/// Failures are grouped by scenario, leg and promise.
using FailureGroupKey = std::tuple<std::string, std::string, std::string>;

/// Strips the detail from most runs of a large campaign.
class RunDetailFilter {
 public:
  /// A campaign of up to this many runs keeps all of its detail.
  static constexpr std::uint64_t kSmallCampaign = 200;
  /// A larger campaign keeps the detail of this many failures for each scenario, leg and promise.
  static constexpr std::uint64_t kFailuresKeptPerGroup = 3;

  explicit RunDetailFilter(std::uint64_t runs) : is_small_campaign_(runs <= kSmallCampaign) {}

  /// Strips the run's detail, unless it is one of the first failures of its group.
  void apply(RunResult& run);
  /// Does the part of `apply` that depends on no other run, in the process that ran this one. It
  /// keeps the events, since a leak may still be found at exit.
  void applyEarly(RunResult& run) const;

 private:
  bool is_small_campaign_;
  std::map<FailureGroupKey, std::uint64_t> failure_counts_;
};

/// Returns the first `size` bytes, cut between characters, and "…" if there were more. It is for
/// reports with a size limit; results.json has the whole text.
inline std::string excerpt(std::string_view text, std::size_t size) {
  return std::string(truncateUtf8(text, size)) + (text.size() > size ? "…" : "");
}

/// Returns one line on what went wrong, or on why the run proved nothing. It is empty for a pass.
inline std::string headlineOf(const RunResult& run) {
  const bool has_violation = run.verdict == Verdict::kFail && !run.violations.empty();
  const std::string_view text = has_violation ? run.violations.front().message : run.reason;
  return excerpt(text.substr(0, text.find('\n')), 160);
}

}  // namespace moonquake::reports
