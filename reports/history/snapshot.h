// The contents of a history, loaded into memory, before any failure is classified.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "reports/history/assessment.h"

namespace moonquake::reports {

/// A test or a leg that is missing for this many runs is assumed to be deleted.
inline constexpr std::uint64_t kRunsUntilDeleted = 14;

/// What was recorded for one leg of one run.
struct LegRecord {
  std::int64_t id = 0;
  std::size_t run_index = 0;  ///< The index in HistorySnapshot::runs.
  std::string name;
  CiRunRef run_ref;
  std::uint64_t tests = 0;
  std::uint64_t scenario_runs = 0;
  std::uint64_t inconclusive = 0;
  std::uint64_t failing_tests = 0;  ///< An estimate: the number of tests that its failures name.
  bool ran = false;
  bool partial = false;             ///< The leg was interrupted, or lacks a shard.
  bool has_unrecognised = false;    ///< It had a failure that triage did not recognise.
  bool crashed_or_hung = false;     ///< One of its processes crashed or hung.
  std::set<FailureOrigin> origins;  ///< The origins of its failures.

  bool broken() const {
    return origins.contains(FailureOrigin::kBuild) ||
           origins.contains(FailureOrigin::kInfrastructure);
  }
  LegOutcome outcome() const {
    if (broken()) return LegOutcome::kBroken;
    if (!origins.empty()) return LegOutcome::kFailed;
    if (!ran) return LegOutcome::kAbsent;
    return partial ? LegOutcome::kPartial : LegOutcome::kPassed;
  }
};

/// One failure, with the legs that saw it or could have. Each list holds the sorted ids of legs.
struct FailureRecord {
  Failure failure;
  std::vector<std::int64_t> seen_in;    ///< These saw the failure.
  std::vector<std::int64_t> tested_in;  ///< These ran a test that has shown the failure.
  /// The legs that saw the failure on a simulated seed, and those that later passed such a seed.
  std::vector<std::int64_t> seed_failed_in;
  std::vector<std::int64_t> seed_passed_in;

  bool seenIn(const LegRecord& leg) const { return std::ranges::binary_search(seen_in, leg.id); }
  bool testedIn(const LegRecord& leg) const {
    return std::ranges::binary_search(tested_in, leg.id);
  }
};

struct HistorySnapshot {
  using RunRecord = std::vector<LegRecord>;  ///< A run's legs, sorted by name. It is never empty.

  std::vector<RunRecord> runs;  ///< The oldest run is first.
  std::vector<FailureRecord> failures;
};

/// Call these inside a transaction.
HistorySnapshot loadSnapshot(HistoryDatabase& database);
HistoryTotals readTotals(HistoryDatabase& database);

}  // namespace moonquake::reports
