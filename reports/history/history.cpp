#include "reports/history/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "reports/history/database.h"
#include "reports/history/json.h"
#include "reports/history/seed_set.h"
#include "reports/history/snapshot.h"

namespace moonquake::reports {
namespace {

std::uint64_t countAt(const QueryRows& rows, int column) {
  return static_cast<std::uint64_t>(rows.intAt(column));
}

std::vector<HistorySnapshot::RunRecord> readRuns(HistoryDatabase& database) {
  QueryRows rows = database.query(R"(
    SELECT legs.id, legs.name, runs.name, revision, time, tests,
      (SELECT sum(runs) FROM campaigns WHERE leg = legs.id),
      (SELECT sum(runs) FROM campaigns WHERE leg = legs.id AND verdict = 'inconclusive'),
      interrupted OR EXISTS
        (SELECT 1 FROM shards WHERE leg = legs.id GROUP BY total HAVING count(*) < total),
      ran
    FROM legs JOIN runs ON runs.id = run ORDER BY run, legs.name)");
  std::vector<HistorySnapshot::RunRecord> runs;
  while (rows.next()) {
    LegRecord leg{.id = rows.intAt(0),
                  .name = rows.textAt(1),
                  .run_ref = {rows.textAt(2), rows.textAt(3), rows.intAt(4)},
                  .tests = countAt(rows, 5),
                  .scenario_runs = countAt(rows, 6),
                  .inconclusive = countAt(rows, 7)};
    leg.partial = rows.intAt(8) != 0;
    leg.ran = rows.intAt(9) != 0;
    if (runs.empty() || runs.back().front().run_ref.id != leg.run_ref.id) runs.emplace_back();
    leg.run_index = runs.size() - 1;
    runs.back().push_back(std::move(leg));
  }
  return runs;
}

std::vector<std::int64_t> readIntColumn(QueryRows rows) {
  std::vector<std::int64_t> numbers;
  while (rows.next()) numbers.push_back(rows.intAt(0));
  return numbers;
}

void readSeeds(HistoryDatabase& database, FailureRecord& record) {
  const auto parse = [&database](const std::string& text) {
    std::optional<SeedSet> seeds = SeedSet::parse(text);
    if (!seeds) database.throwDamaged("a list of seeds cannot be read");
    return *std::move(seeds);
  };
  // The failed seeds, by scenario and variant. Each leg is compared with what had failed up to that
  // leg.
  std::map<std::pair<std::string, std::string>, std::vector<SeedSet>> failed;
  for (QueryRows rows = database.query(
           "SELECT leg, scenario, variant, verdict, seeds FROM campaigns WHERE variant LIKE 'sim%'"
           " AND scenario IN (SELECT test FROM failing_tests WHERE signature = ?1)"
           " AND leg >= (SELECT min(leg) FROM sightings WHERE signature = ?1) ORDER BY leg",
           {record.failure.signature});
       rows.next();) {
    const std::int64_t leg = rows.intAt(0);
    std::vector<SeedSet>& known = failed[{rows.textAt(1), rows.textAt(2)}];
    if (rows.textAt(3) == "fail" && std::ranges::binary_search(record.seen_in, leg)) {
      known.push_back(parse(rows.textAt(4)));
      record.seed_failed_in.push_back(leg);
    } else if (rows.textAt(3) == "pass" && !known.empty()) {
      const SeedSet passed = parse(rows.textAt(4));
      if (std::ranges::any_of(known,
                              [&](const SeedSet& seeds) { return passed.overlaps(seeds); })) {
        record.seed_passed_in.push_back(leg);
      }
    }
  }
}

/// Returns whether a failure of this kind ends its process, and so hides any failure that would
/// follow.
bool isFatal(std::string_view kind) {
  constexpr std::array kFatalPrefixes = {"crash",     "abort",     "hang",       "timeout",
                                         "assertion", "exception", "memory-",    "heap-",
                                         "stack-",    "global-",   "double-free"};
  return std::ranges::any_of(kFatalPrefixes,
                             [kind](const char* prefix) { return kind.starts_with(prefix); });
}

std::vector<FailureRecord> readFailures(HistoryDatabase& database) {
  std::vector<FailureRecord> records;
  for (QueryRows rows = database.query("SELECT signature, detail FROM failures ORDER BY rowid");
       rows.next();) {
    const std::string signature = rows.textAt(0);
    std::optional<Failure> failure = decodeFailure(rows.textAt(1));
    if (!failure) database.throwDamaged("a failure's record cannot be read");
    records.push_back(
        {*std::move(failure),
         readIntColumn(database.query("SELECT leg FROM sightings WHERE signature = ? ORDER BY 1",
                                      {signature})),
         readIntColumn(database.query(
             "SELECT DISTINCT leg FROM failing_tests JOIN tests ON tests.name = failing_tests.test"
             " JOIN tests_run ON tests_run.test = tests.id WHERE signature = ? ORDER BY 1",
             {signature}))});
    readSeeds(database, records.back());
  }
  return records;
}

/// Some logs name only the failed tests, or no tests at all. But if a leg recently named passing
/// tests, or has scenarios without a verdict, then a log with no test means that none ran.
void markLegsThatRanNoTests(HistorySnapshot& snapshot) {
  std::map<std::string_view, std::uint64_t> runs_left;
  for (HistorySnapshot::RunRecord& run : snapshot.runs) {
    for (LegRecord& leg : run) {
      std::uint64_t& remaining = runs_left[leg.name];
      if (leg.tests > leg.failing_tests) remaining = kRunsUntilDeleted;
      if (leg.tests > 0 || !leg.origins.empty() || !leg.ran) continue;
      if (remaining > 0 || leg.scenario_runs > 0) leg.ran = false;
      if (remaining > 0) --remaining;
    }
  }
}

std::vector<HistoryTotals::LegLastSuccess> lastSuccesses(const HistorySnapshot& snapshot) {
  std::map<std::string, std::time_t> times;
  for (const HistorySnapshot::RunRecord& run : snapshot.runs) {
    for (const LegRecord& leg : run) {
      std::time_t& last = times[leg.name];
      if (leg.outcome() == LegOutcome::kPassed) last = std::max(last, leg.run_ref.time);
    }
  }
  std::vector<HistoryTotals::LegLastSuccess> legs;
  legs.reserve(times.size());
  for (const auto& [name, time] : times) legs.push_back({name, time});
  return legs;
}

}  // namespace

HistorySnapshot loadSnapshot(HistoryDatabase& database) {
  HistorySnapshot snapshot{readRuns(database), readFailures(database)};
  std::map<std::int64_t, LegRecord*> legs;
  for (HistorySnapshot::RunRecord& run : snapshot.runs) {
    for (LegRecord& leg : run) legs[leg.id] = &leg;
  }
  for (const FailureRecord& record : snapshot.failures) {
    if (record.seen_in.empty()) database.throwDamaged("a failure belongs to no run");
    for (const std::int64_t id : record.seen_in) {
      if (!legs.contains(id)) database.throwDamaged("a failure's run is missing");
      legs[id]->origins.insert(record.failure.origin);
      legs[id]->failing_tests += record.failure.tests.size();
      legs[id]->has_unrecognised |= record.failure.kind == "unrecognised";
      legs[id]->crashed_or_hung |= isFatal(record.failure.kind);
    }
  }
  markLegsThatRanNoTests(snapshot);
  return snapshot;
}

HistoryTotals readTotals(HistoryDatabase& database) {
  HistoryTotals totals{.legs = lastSuccesses(loadSnapshot(database))};
  for (QueryRows rows = database.query("SELECT scenario, name, verdict, sum(runs) FROM campaigns"
                                       " JOIN legs ON id = leg GROUP BY 1, 2, 3 ORDER BY 1, 2, 3");
       rows.next();) {
    totals.runs.push_back({rows.textAt(0), rows.textAt(1), rows.textAt(2), countAt(rows, 3)});
  }
  for (QueryRows rows = database.query("SELECT name, fired FROM faults ORDER BY 1"); rows.next();) {
    totals.faults.push_back({rows.textAt(0), countAt(rows, 1)});
  }
  // Beside max(), SQLite takes a bare column from the row that has the maximum.
  for (QueryRows rows =
           database.query("SELECT benchmarks.name, baseline, ratio, max(run) FROM"
                          " benchmarks JOIN legs ON id = leg GROUP BY 1, 2 ORDER BY 1, 2");
       rows.next();) {
    totals.benchmarks.push_back({rows.textAt(0), rows.textAt(1), rows.doubleAt(2)});
  }
  return totals;
}

History::History(const std::string& path, OpenMode mode)
    : database_(std::make_unique<HistoryDatabase>(path, mode == OpenMode::kWrite)) {}

History::~History() = default;

HistorySnapshot History::snapshot(const std::string& last_run) const {
  const DatabaseTransaction transaction(*database_, false);
  HistorySnapshot snapshot = loadSnapshot(*database_);
  if (last_run.empty()) return snapshot;
  while (!snapshot.runs.empty() && snapshot.runs.back().front().run_ref.id != last_run) {
    snapshot.runs.pop_back();
  }
  if (snapshot.runs.empty())
    database_->throwError("no leg of run \"" + last_run + "\" is recorded");
  return snapshot;
}

HistoryTotals History::totals() const {
  const DatabaseTransaction transaction(*database_, false);
  return readTotals(*database_);
}

std::vector<BenchmarkTrend> History::trends(const std::string& last_run) const {
  const DatabaseTransaction transaction(*database_, false);
  // Only a writer migrates the file, so a reader must handle every version.
  const bool has_details = database_->queryInt("PRAGMA user_version") >= 2;
  const std::string statement = fmt::format(
      "SELECT benchmarks.name, baseline, ratio, {}, revision, legs.name, runs.name, time"
      " FROM benchmarks JOIN legs ON legs.id = leg JOIN runs ON runs.id = run"
      " WHERE run <= coalesce((SELECT id FROM runs WHERE name = ?), run)"
      " ORDER BY benchmarks.name, baseline, legs.name, run",
      has_details ? "noise, lower_is_better, target, setup" : "0, 0, 0, ''");
  std::vector<BenchmarkTrend> trends;
  for (QueryRows rows = database_->query(statement.c_str(), {last_run}); rows.next();) {
    appendToTrend(trends, {.measured = {.name = rows.textAt(0),
                                        .baseline = rows.textAt(1),
                                        .ratio = rows.doubleAt(2),
                                        .noise = rows.doubleAt(3),
                                        .lower_is_better = rows.intAt(4) != 0,
                                        .target = rows.doubleAt(5),
                                        .setup = rows.textAt(6),
                                        .build = {.commit = rows.textAt(7), .leg = rows.textAt(8)}},
                           .run = rows.textAt(9),
                           .time = rows.intAt(10)});
  }
  for (BenchmarkTrend& trend : trends) markSlowdowns(trend);
  return trends;
}

}  // namespace moonquake::reports
