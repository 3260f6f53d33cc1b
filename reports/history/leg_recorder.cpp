// Implements History::record. Each fact is stored as a member of a set, so recording it again
// changes nothing.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "reports/history/database.h"
#include "reports/history/history.h"
#include "reports/history/json.h"
#include "reports/history/seed_set.h"
#include "reports/history/snapshot.h"
#include "reports/results/replay.h"
#include "reports/results/results.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxNameBytes = 200;

void checkName(std::string_view what, std::string_view name, bool required) {
  if (required && name.empty()) throw HistoryError(fmt::format("the {} is empty", what));
  if (name.size() > kMaxNameBytes) {
    throw HistoryError(fmt::format("the {} is longer than {} bytes", what, kMaxNameBytes));
  }
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    throw HistoryError(fmt::format("the {} holds a line break or a control character", what));
  }
}

/// Returns what distinguishes a run from others with the same scenario and seed: its mode and its
/// replay options.
std::string variantOf(const RunResult& run) {
  return run.mode + splitReplayAtSeed(run).value_or(ReplayParts()).after;
}

/// Inserts the findings of one leg of one run, within the caller's transaction.
class LegRecorder {
 public:
  LegRecorder(HistoryDatabase& database, const LegKey& key) : database_(database) {
    database_.modify("INSERT OR IGNORE INTO runs (name) VALUES (?)", {key.id});
    run_ = database_.queryInt("SELECT id FROM runs WHERE name = ?", {key.id});
    database_.modify("INSERT OR IGNORE INTO legs (run, name, revision, time) VALUES (?, ?, ?, ?)",
                     {run_, key.leg, key.commit, key.time});
    QueryRows leg = database_.query("SELECT id, revision FROM legs WHERE run = ? AND name = ?",
                                    {run_, key.leg});
    leg.next();
    leg_ = leg.intAt(0);
    if (leg.textAt(1) != key.commit) {
      database_.throwError(fmt::format(
          R"(leg "{}" of run "{}" was recorded at commit "{}", not "{}"; give this run its own ID)",
          key.leg, key.id, leg.textAt(1), key.commit));
    }
  }

  void markRan() { database_.modify("UPDATE legs SET ran = 1 WHERE id = ? AND NOT ran", {leg_}); }

  void addTests(const std::set<std::string>& tests) {
    std::int64_t added = 0;
    for (const std::string& test : tests) {
      database_.modify("INSERT OR IGNORE INTO tests (name) VALUES (?)", {test});
      added += database_.modify(
          "INSERT OR IGNORE INTO tests_run SELECT id, ? FROM tests WHERE name = ?", {leg_, test});
    }
    if (added > 0)
      database_.modify("UPDATE legs SET tests = tests + ? WHERE id = ?", {added, leg_});
  }

  void addFailure(const Failure& failure) {
    const std::int64_t reproducible = failure.reproduce.empty() ? 0 : 1;
    database_.modify(
        "INSERT INTO failures VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
        " SET run = ?2, reproducible = ?3, detail = ?4 WHERE (?2, ?3) > (run, reproducible)",
        {failure.signature, run_, reproducible, encodeFailure(failure)});
    database_.modify("INSERT OR IGNORE INTO sightings VALUES (?, ?)", {failure.signature, leg_});
    for (const std::string& test : failure.tests) {
      database_.modify("INSERT OR IGNORE INTO failing_tests VALUES (?, ?)",
                       {failure.signature, test});
    }
  }

  void addCampaigns(std::span<const CampaignResults> campaigns) {
    std::map<RunGroupKey, std::vector<const RunResult*>> groups;
    for (const CampaignResults& results : campaigns) {
      addShard(results.shard);
      if (results.interrupted) {
        database_.modify("UPDATE legs SET interrupted = 1 WHERE id = ? AND NOT interrupted",
                         {leg_});
      }
      for (const RunResult& run : results.runs) {
        groups[{run.scenario, variantOf(run), toString(run.verdict)}].push_back(&run);
      }
    }
    for (const auto& [group, runs] : groups) addRuns(group, runs);
  }

  void addBenchmark(const BenchmarkRatio& benchmark) {
    if (!std::isfinite(benchmark.ratio)) return;
    database_.modify("INSERT OR IGNORE INTO benchmarks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                     {benchmark.name, benchmark.baseline, leg_, benchmark.ratio, benchmark.noise,
                      std::int64_t{benchmark.lower_is_better}, benchmark.target, benchmark.setup});
  }

 private:
  /// The key consists of a scenario, a variant and a verdict.
  using RunGroupKey = std::tuple<std::string_view, std::string, std::string_view>;

  void addShard(const std::string& text) {
    const std::optional<Shard> shard = parseShard(text);
    if (!shard) return;
    database_.modify(
        "INSERT OR IGNORE INTO shards VALUES (?, ?, ?)",
        {leg_, static_cast<std::int64_t>(shard->count), static_cast<std::int64_t>(shard->index)});
  }

  SeedSet seedsOf(const RunGroupKey& group) {
    const auto& [scenario, variant, verdict] = group;
    QueryRows row = database_.query(
        "SELECT seeds FROM campaigns WHERE (leg, scenario, variant, verdict) = (?, ?, ?, ?)",
        {leg_, scenario, variant, verdict});
    std::optional<SeedSet> seeds = SeedSet::parse(row.next() ? row.textAt(0) : "");
    if (!seeds) database_.throwDamaged("a list of seeds cannot be read");
    return *std::move(seeds);
  }

  void addRuns(const RunGroupKey& group, std::span<const RunResult* const> runs) {
    SeedSet seeds = seedsOf(group);
    std::int64_t added = 0;
    std::map<std::string_view, std::uint64_t> fired;
    for (const RunResult* run : runs) {
      if (!seeds.insert(run->seed)) continue;
      ++added;
      for (const FaultStats& fault : run->faults) fired[fault.action] += fault.fired;
    }
    if (added == 0) return;
    const auto& [scenario, variant, verdict] = group;
    database_.modify(
        "INSERT INTO campaigns VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
        " ON CONFLICT DO UPDATE SET runs = runs + ?5, seeds = ?6",
        {leg_, scenario, variant, verdict, added, seeds.text()});
    for (const auto& [action, count] : fired) {
      database_.modify(
          "INSERT INTO faults VALUES (?1, ?2) ON CONFLICT DO UPDATE SET fired = fired + ?2",
          {action, static_cast<std::int64_t>(count)});
    }
  }

  HistoryDatabase& database_;
  std::int64_t run_ = 0;
  std::int64_t leg_ = 0;
};

}  // namespace

void History::record(const LegKey& key, const TriageFindings& findings,
                     std::span<const BenchmarkRatio> benchmarks) {
  checkName("run's ID", key.id, true);
  checkName("leg's name", key.leg, true);
  checkName("commit", key.commit, false);

  DatabaseTransaction transaction(*database_, true);
  database_->migrate();
  readTotals(*database_);  // This throws if the history is unreadable, so nothing is added to one.
  LegRecorder recorder(*database_, key);
  if (!findings.inputs.empty() || !findings.tests_run.empty() || !findings.failures.empty() ||
      !findings.campaigns.empty() || !benchmarks.empty()) {
    recorder.markRan();
  }
  recorder.addTests(findings.tests_run);
  for (const Failure& failure : findings.failures) recorder.addFailure(failure);
  recorder.addCampaigns(findings.campaigns);
  for (const BenchmarkRatio& benchmark : benchmarks) recorder.addBenchmark(benchmark);
  transaction.commit();
}

}  // namespace moonquake::reports
