// History::record. Each fact is a member of a set, which is why to repeat one changes nothing.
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
#include "reports/results/shard.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kLongestName = 200;

void checkName(std::string_view what, std::string_view name, bool needed) {
  if (needed && name.empty()) throw HistoryError(fmt::format("the {} is empty", what));
  if (name.size() > kLongestName) {
    throw HistoryError(fmt::format("the {} is longer than {} bytes", what, kLongestName));
  }
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    throw HistoryError(fmt::format("the {} holds a line break or a control character", what));
  }
}

/// What sets a run apart from others of its scenario and seed: its mode, and its replay's options.
std::string variantOf(const Run& run) {
  const std::string seed = fmt::format(" --seed {}", run.seed);
  const std::size_t place = run.replay.find(seed);
  return run.mode + (place == std::string::npos ? "" : run.replay.substr(place + seed.size()));
}

class Recorder {
 public:
  Recorder(Database& database, const RunKey& key) : database_(database) {
    database_.change("INSERT OR IGNORE INTO runs (name) VALUES (?)", {key.id});
    run_ = database_.number("SELECT id FROM runs WHERE name = ?", {key.id});
    database_.change("INSERT OR IGNORE INTO legs (run, name, revision, time) VALUES (?, ?, ?, ?)",
                     {run_, key.leg, key.commit, key.time});
    Rows leg = database_.query("SELECT id, revision FROM legs WHERE run = ? AND name = ?",
                               {run_, key.leg});
    leg.next();
    leg_ = leg.number(0);
    if (leg.text(1) != key.commit) {
      database_.refuse(fmt::format(
          R"(leg "{}" of run "{}" was recorded at commit "{}", not "{}"; give this run its own ID)",
          key.leg, key.id, leg.text(1), key.commit));
    }
  }

  void markRan() { database_.change("UPDATE legs SET ran = 1 WHERE id = ? AND NOT ran", {leg_}); }

  void addTests(const std::set<std::string>& tests) {
    std::int64_t added = 0;
    for (const std::string& test : tests) {
      database_.change("INSERT OR IGNORE INTO tests (name) VALUES (?)", {test});
      added += database_.change(
          "INSERT OR IGNORE INTO tests_run SELECT id, ? FROM tests WHERE name = ?", {leg_, test});
    }
    if (added > 0)
      database_.change("UPDATE legs SET tests = tests + ? WHERE id = ?", {added, leg_});
  }

  void addFailure(const Failure& failure) {
    const std::int64_t reproducible = failure.reproduce.empty() ? 0 : 1;
    database_.change(
        "INSERT INTO failures VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
        " SET run = ?2, reproducible = ?3, detail = ?4 WHERE (?2, ?3) > (run, reproducible)",
        {failure.signature, run_, reproducible, encodeFailure(failure)});
    database_.change("INSERT OR IGNORE INTO sightings VALUES (?, ?)", {failure.signature, leg_});
    for (const std::string& test : failure.tests) {
      database_.change("INSERT OR IGNORE INTO failing_tests VALUES (?, ?)",
                       {failure.signature, test});
    }
  }

  void addCampaigns(std::span<const Results> campaigns) {
    std::map<Group, std::vector<const Run*>> groups;
    for (const Results& results : campaigns) {
      addShard(results.shard);
      if (results.interrupted) {
        database_.change("UPDATE legs SET interrupted = 1 WHERE id = ? AND NOT interrupted",
                         {leg_});
      }
      for (const Run& run : results.runs) {
        groups[{run.scenario, variantOf(run), toString(run.verdict)}].push_back(&run);
      }
    }
    for (const auto& [group, runs] : groups) addRuns(group, runs);
  }

  void addBenchmark(const BenchmarkRatio& benchmark) {
    if (!std::isfinite(benchmark.ratio)) return;
    database_.change("INSERT OR IGNORE INTO benchmarks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                     {benchmark.name, benchmark.baseline, leg_, benchmark.ratio, benchmark.noise,
                      std::int64_t{benchmark.lower_is_better}, benchmark.target, benchmark.setup});
  }

 private:
  /// A scenario, a variant and a verdict.
  using Group = std::tuple<std::string_view, std::string, std::string_view>;

  void addShard(const std::string& text) {
    const std::optional<Shard> shard = parseShard(text);
    if (!shard) return;
    database_.change(
        "INSERT OR IGNORE INTO shards VALUES (?, ?, ?)",
        {leg_, static_cast<std::int64_t>(shard->count), static_cast<std::int64_t>(shard->index)});
  }

  SeedSet seedsOf(const Group& group) {
    const auto& [scenario, variant, verdict] = group;
    Rows row = database_.query(
        "SELECT seeds FROM campaigns WHERE (leg, scenario, variant, verdict) = (?, ?, ?, ?)",
        {leg_, scenario, variant, verdict});
    std::optional<SeedSet> seeds = SeedSet::parse(row.next() ? row.text(0) : "");
    if (!seeds) database_.refuseDamaged("a list of seeds cannot be read");
    return *std::move(seeds);
  }

  void addRuns(const Group& group, std::span<const Run* const> runs) {
    SeedSet seeds = seedsOf(group);
    std::int64_t added = 0;
    std::map<std::string_view, std::uint64_t> fired;
    for (const Run* run : runs) {
      if (!seeds.insert(run->seed)) continue;
      ++added;
      for (const FaultStats& fault : run->faults) fired[fault.action] += fault.fired;
    }
    if (added == 0) return;
    const auto& [scenario, variant, verdict] = group;
    database_.change(
        "INSERT INTO campaigns VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
        " ON CONFLICT DO UPDATE SET runs = runs + ?5, seeds = ?6",
        {leg_, scenario, variant, verdict, added, seeds.text()});
    for (const auto& [action, count] : fired) {
      database_.change(
          "INSERT INTO faults VALUES (?1, ?2) ON CONFLICT DO UPDATE SET fired = fired + ?2",
          {action, static_cast<std::int64_t>(count)});
    }
  }

  Database& database_;
  std::int64_t run_ = 0;
  std::int64_t leg_ = 0;
};

}  // namespace

void History::record(const RunKey& key, const Findings& findings,
                     std::span<const BenchmarkRatio> benchmarks) {
  checkName("run's ID", key.id, true);
  checkName("leg's name", key.leg, true);
  checkName("commit", key.commit, false);

  Transaction transaction(*database_, true);
  database_->migrate();
  readTotals(*database_);  // Nothing is added to a history that could not be read afterwards.
  Recorder recorder(*database_, key);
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
