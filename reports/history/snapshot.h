// A history's facts in memory, before any judgement of a failure.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "reports/history/assessment.h"

namespace moonquake::reports {

/// After this many runs without it, a test or a leg is taken to be deleted.
inline constexpr std::uint64_t kRunsToForget = 14;

/// One leg of one run.
struct LegRecord {
  std::int64_t id = 0;
  std::size_t run = 0;  ///< Its place in Ledger::runs.
  std::string name;
  Moment moment;
  std::uint64_t tests = 0;
  std::uint64_t scenario_runs = 0;
  std::uint64_t inconclusive = 0;
  std::uint64_t failing_tests = 0;  ///< Roughly: those that its failures name.
  bool ran = false;
  bool partial = false;      ///< It was interrupted, or lacks a shard.
  bool unexplained = false;  ///< Something failed in it that triage did not recognise.
  bool cut_short = false;    ///< Some process of it crashed or hung.
  std::set<Nature> natures;  ///< Of its failures.

  bool broken() const {
    return natures.contains(Nature::kBuild) || natures.contains(Nature::kInfrastructure);
  }
  LegOutcome outcome() const {
    if (broken()) return LegOutcome::kBroken;
    if (!natures.empty()) return LegOutcome::kFailed;
    if (!ran) return LegOutcome::kAbsent;
    return partial ? LegOutcome::kPartial : LegOutcome::kPassed;
  }
};

struct FailureRecord {
  Failure failure;
  std::vector<std::int64_t> seen_in;    ///< Ids of legs, sorted.
  std::vector<std::int64_t> tested_in;  ///< Likewise, those that ran a test which has shown it.
  /// Likewise, those in which it was seen on a simulated seed, and those that passed such a seed.
  std::vector<std::int64_t> seeded_in;
  std::vector<std::int64_t> replayed_in;

  bool seenIn(const LegRecord& leg) const { return std::ranges::binary_search(seen_in, leg.id); }
  bool testedIn(const LegRecord& leg) const {
    return std::ranges::binary_search(tested_in, leg.id);
  }
};

struct Ledger {
  using RunRecord = std::vector<LegRecord>;  ///< Sorted by name, and never empty.

  std::vector<RunRecord> runs;  ///< Oldest first.
  std::vector<FailureRecord> failures;
};

/// Call these inside a transaction.
Ledger readLedger(Database& database);
Totals readTotals(Database& database);

}  // namespace moonquake::reports
