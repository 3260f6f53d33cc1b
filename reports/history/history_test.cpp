// Tests what the history file stores, and which crashes and damage it survives.
#include "reports/history/history.h"

#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <random>

#include "reports/history/history_fixture.h"
#include "reports/history/summary.h"

namespace moonquake::reports {
namespace {

using enum History::OpenMode;
using testing::IsSubstring;

/// Every seventh seed fails, and each run fires two faults.
TriageFindings campaign(const std::vector<std::uint64_t>& seeds, const std::string& options = "") {
  CampaignResults results;
  for (const std::uint64_t seed : seeds) {
    results.runs.push_back({.scenario = "flap",
                            .seed = seed,
                            .mode = "sim",
                            .verdict = seed % 7 == 0 ? Verdict::kFail : Verdict::kPass,
                            .faults = {{"kill", 2, 0}},
                            .replay = "run flap.yaml --seed " + std::to_string(seed) + options});
  }
  return {.inputs = {"results.json"}, .tests_run = {"flap"}, .campaigns = {results}};
}

std::string text(const HistoryTotals& totals) {
  std::ostringstream out;
  for (const auto& runs : totals.runs) {
    out << runs.scenario << ' ' << runs.leg << ' ' << runs.verdict << ' ' << runs.count << "; ";
  }
  for (const auto& faults : totals.faults) out << faults.action << ' ' << faults.fired << "; ";
  for (const auto& leg : totals.legs)
    out << leg.name << " day " << leg.last_success / 86'400 << "; ";
  for (const auto& ratio : totals.benchmarks) {
    out << ratio.name << '/' << ratio.baseline << ' ' << ratio.ratio << "; ";
  }
  return out.str();
}

pid_t spawn(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) _exit(errorOf(work) == "no error" ? 0 : 1);
  return child;
}

int statusOf(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

constexpr int kCrashed = 42;

/// After this many SQLite writes, the process dies or its disk is full.
void limitWrites(int count, bool crash) {
  static int writes_left;
  static bool crashes;
  writes_left = count;
  crashes = crash;
  const auto write = +[](int file, const void* bytes, size_t size, off_t offset) -> ssize_t {
    if (writes_left-- > 0) return pwrite(file, bytes, size, offset);
    if (crashes) _exit(kCrashed);
    errno = ENOSPC;
    return -1;
  };
  sqlite3_vfs* system = sqlite3_vfs_find(nullptr);
  for (const char* call : {"pwrite", "pwrite64"}) {
    system->xSetSystemCall(system, call, reinterpret_cast<sqlite3_syscall_ptr>(write));
  }
}

class HistoryFileTest : public HistoryFixture {
 protected:
  std::string contents() const {
    const History history = reader();
    return toJson(assess(history)) + text(history.totals());
  }

  void overwrite(const std::string& bytes) const {
    std::ofstream(path_, std::ios::binary) << bytes;
  }

  void execute(const std::string& statements) const {
    sqlite3* connection = nullptr;
    EXPECT_EQ(sqlite3_open(path_.c_str(), &connection), SQLITE_OK);
    EXPECT_EQ(sqlite3_exec(connection, statements.c_str(), nullptr, nullptr, nullptr), SQLITE_OK)
        << sqlite3_errmsg(connection);
    sqlite3_close(connection);
  }

  void expectRefused(const std::string& cause) const {
    const std::string before = bytesOf(path_);
    for (const std::string& error : {errorOf([&] { record(legKey(9, "asan"), tested({leak()})); }),
                                     errorOf([&] { contents(); })}) {
      EXPECT_TRUE(error.starts_with(path_ + ": ")) << error;
      EXPECT_PRED_FORMAT2(IsSubstring, cause, error);
    }
    EXPECT_TRUE(bytesOf(path_) == before) << cause;
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1) << cause;
  }
};

TEST_F(HistoryFileTest, RecordingARunTwiceChangesNoByte) {
  TriageFindings findings = campaign({1, 2, 7});
  findings.failures = {leak(), compileError()};
  findings.campaigns[0].shard = "1/2";
  findings.campaigns[0].interrupted = true;
  const std::vector<BenchmarkRatio> ratios = {{"tcp", "iperf3", 0.5}};
  History(path_, kWrite).record(legKey(1, "asan"), findings, ratios);
  Failure moved = leak();
  moved.location = "endpoint.cpp:50";
  record(legKey(2, "asan"), tested({moved}));

  const std::string before = bytesOf(path_);
  History(path_, kWrite).record({"1", "c1", "asan"}, findings, ratios);
  record({"2", "c2", "asan"}, tested({moved}));
  EXPECT_TRUE(bytesOf(path_) == before);
  EXPECT_EQ(assess(reader()).failures.at(0).failure, moved);
}

TEST_F(HistoryFileTest, OverlappingShardsCountEachSeedOnce) {
  std::mt19937_64 random(1);
  std::set<std::uint64_t> all;
  for (int shard = 0; shard < 12; ++shard) {
    std::vector<std::uint64_t> seeds(20);
    // The seeds wrap around zero, so that half of them are the largest possible values.
    for (std::uint64_t& seed : seeds) seed = random() % 120 - 60;
    all.insert(seeds.begin(), seeds.end());
    record(legKey(1, "asan"), campaign(seeds));
    const HistoryTotals totals = reader().totals();
    std::uint64_t runs = 0;
    for (const HistoryTotals::RunCount& group : totals.runs) runs += group.count;
    ASSERT_EQ(runs, all.size());
    ASSERT_EQ(totals.faults.at(0).fired, 2 * all.size());
  }
}

TEST_F(HistoryFileTest, TotalsAddUpOverRunsLegsAndOptions) {
  History history(path_, kWrite);
  history.record(legKey(1, "asan"), campaign({1, 2}), {{{"tcp", "iperf3", 0.5}}});
  history.record(legKey(1, "asan"), campaign({1}, " --set duration=2s"));
  TriageFindings failing = campaign({1, 7});
  failing.failures = {leak()};
  history.record(legKey(2, "asan"), failing, {{{"tcp", "iperf3", 0.25}}});
  history.record(legKey(2, "tsan"), {});
  EXPECT_EQ(text(history.totals()),
            "flap asan fail 1; flap asan pass 4; kill 10; asan day 1; tsan day 0; "
            "tcp/iperf3 0.25; ");
}

TEST_F(HistoryFileTest, ACrashOrAFullDiskAtAnyWriteLosesNothing) {
  record(legKey(1, "asan"), tested({leak()}));
  const std::string bytes = bytesOf(path_);
  const std::string before = contents();
  TriageFindings findings = campaign({1, 2, 7});
  findings.failures = {compileError()};
  record(legKey(2, "asan"), findings);
  const std::string after = contents();

  for (const bool crash : {true, false}) {
    int half_written = 0;
    for (int writes = 0;; ++writes) {
      overwrite(bytes);
      const int status = statusOf(spawn([&] {
        limitWrites(writes, crash);
        record(legKey(2, "asan"), findings);
      }));
      if (status == 0) break;
      ASSERT_EQ(status, crash ? kCrashed : 1);
      half_written += bytesOf(path_) != bytes ? 1 : 0;
      ASSERT_EQ(contents(), before) << "after " << writes << " writes";
    }
    EXPECT_GT(half_written, 3);
    EXPECT_EQ(contents(), after);
  }
}

TEST_F(HistoryFileTest, ACrashWhileItIsMadeLeavesOneThatCanBeUsed) {
  int writes = 0;
  while (statusOf(spawn([&] {
           limitWrites(writes, true);
           const History history(path_, kWrite);
         })) == kCrashed) {
    record(legKey(1, "asan"), tested({leak()}));
    ASSERT_EQ(assess(reader()).failures.size(), 1U);
    std::filesystem::remove(path_);
    ++writes;
  }
  EXPECT_GT(writes, 3);
}

TEST_F(HistoryFileTest, WritersThatStartAtOnceLoseNothing) {
  constexpr std::uint64_t kWriters = 4;
  constexpr std::uint64_t kShards = 8;
  std::vector<pid_t> writers;
  writers.reserve(kWriters);
  for (std::uint64_t writer = 0; writer < kWriters; ++writer) {
    writers.push_back(spawn([&] {
      for (std::uint64_t shard = 0; shard < kShards; ++shard) {
        record(legKey(1, "asan"), campaign({shard * kWriters + writer}));
        contents();
      }
    }));
  }
  for (const pid_t writer : writers) EXPECT_EQ(statusOf(writer), 0);
  EXPECT_EQ(assess(reader()).legs.at(0).scenario_runs, kWriters * kShards);
}

TEST_F(HistoryFileTest, RefusesAnotherProgramsFile) {
  overwrite("notes, not a database\n");
  expectRefused("does not begin as a SQLite file does");
  overwrite("");
  execute("PRAGMA journal_mode = WAL; CREATE TABLE runs (x)");
  expectRefused("not a Moonquake history");
}

TEST_F(HistoryFileTest, RefusesANewerVersion) {
  recordThreeNights();
  execute("PRAGMA user_version = 3");
  expectRefused("has version 3, and this release reads version 2");
}

TEST_F(HistoryFileTest, RefusesDamage) {
  constexpr std::size_t kPage = 4096;
  recordThreeNights();
  const std::string bytes = bytesOf(path_);
  for (const std::size_t size : {std::size_t{50}, kPage, bytes.size() - kPage}) {
    overwrite(bytes.substr(0, size));
    expectRefused("damaged");
  }
  for (std::size_t page = 0; page < bytes.size(); page += kPage) {
    overwrite(std::string(bytes).replace(page, kPage, kPage, '\xA5'));
    expectRefused("damaged");
  }
  for (const char* statement :
       {"DROP TABLE sightings", "DROP TABLE benchmarks", "DELETE FROM legs WHERE name = 'tsan'",
        "UPDATE failures SET detail = '{}'", "PRAGMA user_version = 0",
        "UPDATE failures SET detail = json_set(detail, '$.nature', 'other')"}) {
    SCOPED_TRACE(statement);
    overwrite(bytes);
    execute(statement);
    expectRefused("damaged");
  }
}

TEST_F(HistoryFileTest, AReaderMakesNoFile) {
  EXPECT_EQ(errorOf([&] { reader(); }),
            path_ + ": cannot use the history: No such file or directory");
  EXPECT_FALSE(std::filesystem::exists(path_));
  overwrite("");
  EXPECT_PRED_FORMAT2(IsSubstring, "the history is empty", errorOf([&] { reader(); }));
  EXPECT_EQ(bytesOf(path_), "");
}

TEST_F(HistoryFileTest, RefusesABadKey) {
  record(legKey(1, "asan"), tested());
  const std::string before = bytesOf(path_);
  const std::vector<std::pair<LegKey, std::string>> cases = {
      {{"", "c", "asan"}, "the run's ID is empty"},
      {{"2", "c", ""}, "the leg's name is empty"},
      {{"2", "c\r", "asan"}, "the commit holds a line break"},
      {{std::string(201, 'x'), "c", "asan"}, "longer than 200 bytes"},
      {{"1", "c2", "asan"}, R"(was recorded at commit "c1", not "c2")"}};
  for (const auto& bad : cases) {
    EXPECT_PRED_FORMAT2(IsSubstring, bad.second,
                        errorOf([&] { record(bad.first, tested({leak()})); }));
  }
  EXPECT_TRUE(bytesOf(path_) == before);
}

TEST_F(HistoryFileTest, Version1IsMigratedOnlyByARecordingThatEnds) {
  execute(bytesOf(MOONQUAKE_ROOT "/reports/history/version_1.sql"));
  const std::string bytes = bytesOf(path_);
  const std::string before = contents();
  EXPECT_EQ(History(path_, kWrite).trends().at(0).at(0).measured.ratio, 0.75);
  EXPECT_NE(errorOf([&] { record({"1", "another commit", "asan"}, tested()); }), "no error");
  EXPECT_TRUE(bytesOf(path_) == bytes);

  const BuildIdentity old = reader().trends().at(0).at(0).measured.build;
  const BenchmarkRatio ratio{"tcp-write", "iperf3",           0.5, 0.02, true, 0.9, "iperf 3.12",
                             "",          {"c9", "", old.leg}};
  int writes = 0;
  for (; statusOf(spawn([&] {
           limitWrites(writes, true);
           History(path_, kWrite).record(legKey(9, old.leg), {}, {{ratio}});
         })) == kCrashed;
       ++writes) {
    ASSERT_EQ(contents(), before) << "after " << writes << " writes";
    ASSERT_EQ(reader().trends().at(0).size(), 1U);
  }
  EXPECT_GT(writes, 3);
  const BenchmarkTrend trend = reader().trends().at(0);
  ASSERT_EQ(trend.size(), 2U);
  EXPECT_EQ(
      trend[0].measured,
      (BenchmarkRatio{.name = "tcp-write", .baseline = "iperf3", .ratio = 0.75, .build = old}));
  EXPECT_EQ(trend[1].measured, ratio);
  EXPECT_EQ(reader().trends(trend[0].run).at(0).size(), 1U);
}

TEST_F(HistoryFileTest, ReadsAndExtendsVersion1) {
  execute(bytesOf(MOONQUAKE_ROOT "/reports/history/version_1.sql"));
  EXPECT_EQ(text(reader().totals()),
            "flap coverage pass 6; kill 12; asan day 1; coverage day 0; release day 2; "
            "tsan day 2; tcp-write/iperf3 0.75; ");
  const CiRunAssessment third = assess(reader());
  ASSERT_EQ(third.failures.size(), 3U);
  EXPECT_EQ(third.failures[0].failure, compileError());
  EXPECT_EQ(third.failures[1].failure, failedDownload());
  EXPECT_EQ(third.failures[2].failure, leak());
  EXPECT_EQ(third.failures[2].failure_class, FailureClass::kDeterministic);
  EXPECT_EQ(third.legs.at(1).outcome, LegOutcome::kPartial);

  record(legKey(3, "coverage"), campaign({6, 8}));
  EXPECT_EQ(assess(reader()).legs.at(1).scenario_runs, 7U);
  record(legKey(4, "asan"), tested());
  EXPECT_EQ(assess(reader()).failures.at(0).fixed.id, "4");
}

}  // namespace
}  // namespace moonquake::reports
