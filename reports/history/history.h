// A SQLite file that records what each leg of each run found. See docs/reference/triage.md.
//
// Any number of processes may use one file. An object belongs to one thread. Every failure is a
// HistoryError, and leaves the file as it was.
#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "reports/results/trend.h"
#include "reports/triage/failure.h"

namespace moonquake::reports {

class HistoryDatabase;
struct HistorySnapshot;

/// Identifies one leg of one run. Runs are ordered by when they were first recorded.
struct LegKey {
  std::string id;
  std::string commit;  ///< This may be empty.
  std::string leg;
  std::time_t time = std::time(nullptr);
};

/// Totals over the whole history. Each list is sorted by its names.
struct HistoryTotals {
  struct RunCount {
    std::string scenario;
    std::string leg;
    std::string verdict;
    std::uint64_t count = 0;
  };
  struct FaultCount {
    std::string action;
    std::uint64_t fired = 0;
  };
  struct LegLastSuccess {
    std::string name;
    std::time_t last_success = 0;  ///< The time of its last complete run with no failure, or 0.
  };

  std::vector<RunCount> runs;
  std::vector<FaultCount> faults;
  std::vector<LegLastSuccess> legs;
  std::vector<BenchmarkRatio> benchmarks;  ///< The latest ratio of each case and baseline.
};

class History {
 public:
  enum class OpenMode : std::uint8_t { kRead, kWrite };

  /// Only kWrite creates a missing file. A file that is damaged, newer or not a history is refused.
  History(const std::string& path, OpenMode mode);
  ~History();

  /// Atomically adds to what is known about this leg of this run. A failure, a test or a seed
  /// counts once for each key, so shards add up, and recording them again, even merged, changes
  /// nothing. Findings with no input mean that the leg was expected but did not run.
  void record(const LegKey& key, const TriageFindings& findings,
              std::span<const BenchmarkRatio> benchmarks = {});

  /// Each call reads the file as it is now.
  HistoryTotals totals() const;
  /// Leaves out the runs after `last_run`, if that is given. Throws if there is no such run.
  HistorySnapshot snapshot(const std::string& last_run = "") const;
  /// Returns the trends sorted by name, with slowdowns marked. Leaves out the runs after
  /// `last_run`, if the history has that run.
  std::vector<BenchmarkTrend> trends(const std::string& last_run = "") const;

 private:
  std::unique_ptr<HistoryDatabase> database_;
};

/// The exception that this folder's functions throw. Its message, for the user, names the file and
/// the cause.
class HistoryError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace moonquake::reports
