// What each leg of each run found, in a SQLite file. docs/history.md describes it.
//
// Any number of processes may use one file. An object belongs to one thread. Every failure is a
// HistoryError, and leaves the file as it was.
#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "reports/history/error.h"
#include "reports/results/trend.h"
#include "reports/triage/failure.h"

namespace moonquake::reports {

class Database;
struct Ledger;

/// One leg of one run. Runs are ordered as they were first recorded.
struct RunKey {
  std::string id;
  std::string commit;  ///< May be empty.
  std::string leg;
  std::time_t time = std::time(nullptr);
};

/// Sums over the whole history. Each list is sorted by its names.
struct Totals {
  struct Runs {
    std::string scenario;
    std::string leg;
    std::string verdict;
    std::uint64_t count = 0;
  };
  struct Faults {
    std::string action;
    std::uint64_t fired = 0;
  };
  struct Leg {
    std::string name;
    std::time_t last_success = 0;  ///< Of its last whole run with no failure; 0 if there was none.
  };

  std::vector<Runs> runs;
  std::vector<Faults> faults;
  std::vector<Leg> legs;
  std::vector<BenchmarkRatio> benchmarks;  ///< The latest of each case and baseline.
};

class History {
 public:
  enum class Access : std::uint8_t { kRead, kWrite };

  /// Only kWrite makes a file that is missing. A damaged, foreign or newer one is refused.
  History(const std::string& path, Access access);
  ~History();

  /// Adds to what is known of this leg of this run, all or nothing. A failure, a test or a seed
  /// counts once for each key, so shards add up, and to repeat them or their merger changes
  /// nothing. Findings of no input say that the leg was due, and did not run.
  void record(const RunKey& key, const Findings& findings,
              std::span<const BenchmarkRatio> benchmarks = {});

  /// Each call reads the file as it is now.
  Totals totals() const;
  /// Without the runs after `last_run`, if that is given. Refuses a run that it lacks.
  Ledger ledger(const std::string& last_run = "") const;
  /// Judged, and sorted by their names. Without the runs after `last_run`, if it has that one.
  std::vector<Trend> trends(const std::string& last_run = "") const;

 private:
  std::unique_ptr<Database> database_;
};

}  // namespace moonquake::reports
