#include "reports/history/history.h"

#include <algorithm>
#include <array>
#include <map>

#include "reports/history/database.h"
#include "reports/history/json.h"
#include "reports/history/seed_set.h"
#include "reports/history/snapshot.h"

namespace moonquake::reports {
namespace {

std::uint64_t countAt(const Rows& rows, int column) {
  return static_cast<std::uint64_t>(rows.number(column));
}

std::vector<Ledger::RunRecord> readRuns(Database& database) {
  Rows rows = database.query(R"(
    SELECT legs.id, legs.name, runs.name, revision, time, tests,
      (SELECT sum(runs) FROM campaigns WHERE leg = legs.id),
      (SELECT sum(runs) FROM campaigns WHERE leg = legs.id AND verdict = 'inconclusive'),
      interrupted OR EXISTS
        (SELECT 1 FROM shards WHERE leg = legs.id GROUP BY total HAVING count(*) < total),
      ran
    FROM legs JOIN runs ON runs.id = run ORDER BY run, legs.name)");
  std::vector<Ledger::RunRecord> runs;
  while (rows.next()) {
    LegRecord leg{.id = rows.number(0),
                  .name = rows.text(1),
                  .moment = {rows.text(2), rows.text(3), rows.number(4)},
                  .tests = countAt(rows, 5),
                  .scenario_runs = countAt(rows, 6),
                  .inconclusive = countAt(rows, 7)};
    leg.partial = rows.number(8) != 0;
    leg.ran = rows.number(9) != 0;
    if (runs.empty() || runs.back().front().moment.id != leg.moment.id) runs.emplace_back();
    leg.run = runs.size() - 1;
    runs.back().push_back(std::move(leg));
  }
  return runs;
}

std::vector<std::int64_t> numbersOf(Rows rows) {
  std::vector<std::int64_t> numbers;
  while (rows.next()) numbers.push_back(rows.number(0));
  return numbers;
}

void readSeeds(Database& database, FailureRecord& record) {
  const auto parse = [&database](const std::string& text) {
    std::optional<SeedSet> seeds = SeedSet::parse(text);
    if (!seeds) database.refuseDamaged("a list of seeds cannot be read");
    return *std::move(seeds);
  };
  // By scenario and variant. Each leg is judged by what failed up to it.
  std::map<std::pair<std::string, std::string>, std::vector<SeedSet>> failed;
  for (Rows rows = database.query(
           "SELECT leg, scenario, variant, verdict, seeds FROM campaigns WHERE variant LIKE 'sim%'"
           " AND scenario IN (SELECT test FROM failing_tests WHERE signature = ?1)"
           " AND leg >= (SELECT min(leg) FROM sightings WHERE signature = ?1) ORDER BY leg",
           {record.failure.signature});
       rows.next();) {
    const std::int64_t leg = rows.number(0);
    std::vector<SeedSet>& known = failed[{rows.text(1), rows.text(2)}];
    if (rows.text(3) == "fail" && std::ranges::binary_search(record.seen_in, leg)) {
      known.push_back(parse(rows.text(4)));
      record.seeded_in.push_back(leg);
    } else if (rows.text(3) == "pass" && !known.empty()) {
      const SeedSet passed = parse(rows.text(4));
      if (std::ranges::any_of(known,
                              [&](const SeedSet& seeds) { return passed.overlaps(seeds); })) {
        record.replayed_in.push_back(leg);
      }
    }
  }
}

/// Whether a failure of this kind ends its process, and so keeps what would follow from showing.
bool isFatal(std::string_view kind) {
  constexpr std::array kStarts = {"crash",     "abort",     "hang",       "timeout",
                                  "assertion", "exception", "memory-",    "heap-",
                                  "stack-",    "global-",   "double-free"};
  return std::ranges::any_of(kStarts,
                             [kind](const char* start) { return kind.starts_with(start); });
}

std::vector<FailureRecord> readFailures(Database& database) {
  std::vector<FailureRecord> records;
  for (Rows rows = database.query("SELECT signature, detail FROM failures ORDER BY rowid");
       rows.next();) {
    const std::string signature = rows.text(0);
    std::optional<Failure> failure = decodeFailure(rows.text(1));
    if (!failure) database.refuseDamaged("a failure's record cannot be read");
    records.push_back(
        {*std::move(failure),
         numbersOf(database.query("SELECT leg FROM sightings WHERE signature = ? ORDER BY 1",
                                  {signature})),
         numbersOf(database.query(
             "SELECT DISTINCT leg FROM failing_tests JOIN tests ON tests.name = failing_tests.test"
             " JOIN tests_run ON tests_run.test = tests.id WHERE signature = ? ORDER BY 1",
             {signature}))});
    readSeeds(database, records.back());
  }
  return records;
}

/// Some logs name only the tests that fail, or none. But where a leg has lately named tests that
/// passed, or has scenarios without a verdict, a log with no test means that none ran.
void markIdleLegs(Ledger& ledger) {
  std::map<std::string_view, std::uint64_t> patience;
  for (Ledger::RunRecord& run : ledger.runs) {
    for (LegRecord& leg : run) {
      std::uint64_t& left = patience[leg.name];
      if (leg.tests > leg.failing_tests) left = kRunsToForget;
      if (leg.tests > 0 || !leg.natures.empty() || !leg.ran) continue;
      if (left > 0 || leg.scenario_runs > 0) leg.ran = false;
      if (left > 0) --left;
    }
  }
}

std::vector<Totals::Leg> lastSuccesses(const Ledger& ledger) {
  std::map<std::string, std::time_t> times;
  for (const Ledger::RunRecord& run : ledger.runs) {
    for (const LegRecord& leg : run) {
      std::time_t& last = times[leg.name];
      if (leg.outcome() == LegOutcome::kPassed) last = std::max(last, leg.moment.time);
    }
  }
  std::vector<Totals::Leg> legs;
  legs.reserve(times.size());
  for (const auto& [name, time] : times) legs.push_back({name, time});
  return legs;
}

}  // namespace

Ledger readLedger(Database& database) {
  Ledger ledger{readRuns(database), readFailures(database)};
  std::map<std::int64_t, LegRecord*> legs;
  for (Ledger::RunRecord& run : ledger.runs) {
    for (LegRecord& leg : run) legs[leg.id] = &leg;
  }
  for (const FailureRecord& record : ledger.failures) {
    if (record.seen_in.empty()) database.refuseDamaged("a failure belongs to no run");
    for (const std::int64_t id : record.seen_in) {
      if (!legs.contains(id)) database.refuseDamaged("a failure's run is missing");
      legs[id]->natures.insert(record.failure.nature);
      legs[id]->failing_tests += record.failure.tests.size();
      legs[id]->unexplained |= record.failure.kind == "unrecognised";
      legs[id]->cut_short |= isFatal(record.failure.kind);
    }
  }
  markIdleLegs(ledger);
  return ledger;
}

Totals readTotals(Database& database) {
  Totals totals{.legs = lastSuccesses(readLedger(database))};
  for (Rows rows = database.query("SELECT scenario, name, verdict, sum(runs) FROM campaigns"
                                  " JOIN legs ON id = leg GROUP BY 1, 2, 3 ORDER BY 1, 2, 3");
       rows.next();) {
    totals.runs.push_back({rows.text(0), rows.text(1), rows.text(2), countAt(rows, 3)});
  }
  for (Rows rows = database.query("SELECT name, fired FROM faults ORDER BY 1"); rows.next();) {
    totals.faults.push_back({rows.text(0), countAt(rows, 1)});
  }
  // Beside max(), SQLite takes a bare column from the row that has the maximum.
  for (Rows rows = database.query("SELECT benchmarks.name, baseline, ratio, max(run) FROM"
                                  " benchmarks JOIN legs ON id = leg GROUP BY 1, 2 ORDER BY 1, 2");
       rows.next();) {
    totals.benchmarks.push_back({rows.text(0), rows.text(1), rows.real(2)});
  }
  return totals;
}

History::History(const std::string& path, Access access)
    : database_(std::make_unique<Database>(path, access == Access::kWrite)) {}

History::~History() = default;

Ledger History::ledger(const std::string& last_run) const {
  const Transaction snapshot(*database_, false);
  Ledger ledger = readLedger(*database_);
  if (last_run.empty()) return ledger;
  while (!ledger.runs.empty() && ledger.runs.back().front().moment.id != last_run) {
    ledger.runs.pop_back();
  }
  if (ledger.runs.empty()) database_->refuse("no leg of run \"" + last_run + "\" is recorded");
  return ledger;
}

Totals History::totals() const {
  const Transaction snapshot(*database_, false);
  return readTotals(*database_);
}

}  // namespace moonquake::reports
