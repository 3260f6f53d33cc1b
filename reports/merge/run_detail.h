// Which runs keep their detail: the timeline and the events, which are most of a result's size.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "reports/results/results.h"

namespace moonquake::reports {

bool hasDetail(const Run& run);

/// The runs of which a report gives all that is known, and not only a line: those that have detail,
/// and the first failure of each scenario, leg and promise, which may have crashed before it had
/// any.
std::set<const Run*> shownInFull(const Results& merged);

/// The promise that a failed run is filed under: the first that it broke. Empty for any other run.
std::string promiseOf(const Run& run);

/// A scenario, a leg and a promise.
using FailureKind = std::tuple<std::string, std::string, std::string>;

class DetailFilter {
 public:
  /// A campaign of up to this many runs keeps all of its detail.
  static constexpr std::uint64_t kSmallCampaign = 200;
  /// A larger one keeps that of this many failures for each scenario, leg and promise.
  static constexpr std::uint64_t kFailuresKept = 3;

  explicit DetailFilter(std::uint64_t runs) : small_(runs <= kSmallCampaign) {}

  /// Takes the detail from a run that is not to keep it. The first failures keep theirs.
  void apply(Run& run);
  /// The part of `apply` that needs no other run, for the process that made this one. It leaves the
  /// events, as the run may yet be found to have leaked.
  void applyEarly(Run& run) const;

 private:
  bool small_;
  std::map<FailureKind, std::uint64_t> seen_;
};

}  // namespace moonquake::reports
