#include "reports/triage/triage.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "reports/merge/merge.h"
#include "reports/merge/missing_shards.h"
#include "reports/results/file.h"
#include "reports/results/json.h"
#include "reports/triage/input_file.h"
#include "reports/triage/junit_reader.h"
#include "reports/triage/log_parser.h"
#include "reports/triage/log_text.h"
#include "reports/triage/run_reader.h"
#include "reports/triage/slowdown.h"

namespace moonquake::reports {
namespace {

/// Results and JUnit files are held in memory. Logs are streamed, and have no limit.
constexpr std::size_t kMaxDocumentBytes = kMaxResultsBytes;
constexpr std::size_t kMaxIgnoreListBytes = 1 << 20;

}  // namespace

class Triage::Impl {
 public:
  void ignoreFrames(const std::string& path) {
    const std::string text = cleanText(InputFile(path).readAll(kMaxIgnoreListBytes));
    std::string_view rest = text;
    for (int number = 1; !rest.empty(); ++number) {
      const std::string_view line = trimmed(takeLine(rest));
      if (line.empty() || line.starts_with('#')) continue;
      const std::string error = filter_.ignore(line);
      if (error.empty()) continue;
      throw TriageError(
          cleanText(fmt::format("{}:{}: not a regular expression: {}", path, number, error)));
    }
  }

  void readPath(const std::string& path) {
    const bool folder = isFolder(path);
    for (const std::string& file : folder ? inputsUnder(path) : std::vector{path}) {
      if (!seen_paths_.insert(canonicalPath(file)).second) continue;
      InputFile input(file);
      read(input, folder, timeOfLastWrite(file));
    }
  }

  /// A bad file that was only found in a folder must not keep the others from being read.
  void read(InputFile& input, bool in_folder, std::int64_t write_time) {
    const InputFormat format = input.format();
    if (in_folder && format == InputFormat::kCompressed)
      skipped_files_.push_back(cleanText(input.name()));
    // A campaign that cannot write its results leaves the file empty.
    if (input.empty() && format == InputFormat::kResults)
      empty_results_.insert(cleanText(input.name()) + ": it is empty");
    if (input.empty() || (in_folder && format >= InputFormat::kCompressed)) return;
    if (format == InputFormat::kCompressed) {
      throw TriageError(input.name() + ": is compressed; unpack it, or pipe it in");
    }
    collector_.beginInput(input.name());
    if (format == InputFormat::kJunit) {
      addDamagedFile(readJunit(input.readAll(kMaxDocumentBytes), collector_, filter_));
    } else if (format == InputFormat::kResults) {
      const std::string parse_error = readCampaign(input.readAll(kMaxDocumentBytes));
      if (!parse_error.empty() && !in_folder) throw TriageError(input.name() + ": " + parse_error);
      addDamagedFile(parse_error);
    } else {
      readLog(input, write_time);
    }
  }

  TriageFindings finish(bool job_failed) {
    const bool unexplained = job_failed && collector_.failures().empty();
    if (unexplained) {
      collector_.beginInput(newest_log_ ? newest_log_->name : "its results");
      collector_.add(newest_log_ ? newest_log_->fallback
                                 : LogParser(collector_, filter_).unexplainedFailure());
    }
    TriageFindings findings = collector_.finish();
    if (unexplained) findings.inputs.pop_back();
    findings.campaigns = std::move(campaigns_);
    findings.benchmarks = std::move(benchmarks_);
    return findings;
  }

  std::map<std::string, TriageFindings> finishLegs() {
    std::map<std::string, TriageFindings> all;
    for (auto& [name, leg] : legs_) {
      TriageFindings& findings = all[name] = leg.collector.finish();
      findings.campaigns = std::move(leg.campaigns);
    }
    return all;
  }

  TriageCaveats caveats(bool all_shards) const {
    TriageCaveats caveats = collector_.caveats();
    caveats.gaps.insert(empty_results_.begin(), empty_results_.end());
    if (all_shards) {
      for (std::string& line : describeMissing(merge(headers_, 0)))
        caveats.gaps.insert(cleanText(line));
    }
    // With more shards than runs, some shards rightly have none.
    if (collector_.ran_nothing && !collector_.ran_something)
      caveats.gaps.insert("no run was judged");
    return caveats;
  }

  const std::vector<std::string>& skippedFiles() const { return skipped_files_; }

 private:
  /// The most recently written log, whose last lines are reported if a failed job shows nothing
  /// else.
  struct NewestLog {
    std::string name;
    std::int64_t write_time = 0;
    FailureSighting fallback;
  };

  struct LegResults {
    FailureCollector collector;
    std::vector<CampaignResults> campaigns;
  };

  void readLog(InputFile& input, std::int64_t write_time) {
    LogParser log(collector_, filter_);
    for (std::string_view chunk = input.nextChunk(); !chunk.empty(); chunk = input.nextChunk()) {
      log.read(chunk);
    }
    log.end();
    if (std::exchange(collector_.in_campaign, false))
      collector_.addGap("it stops before the campaign's end");
    if (!newest_log_ || write_time >= newest_log_->write_time) {
      newest_log_ = {input.name(), write_time, log.unexplainedFailure()};
    }
  }

  std::string readCampaign(std::string_view json) {
    try {
      if (std::optional<BenchmarkResults> measured = parseBenchmarks(json)) {
        campaigns_.push_back({.build = measured->build});
        collector_.ran_something = true;
        for (const BenchmarkRatio& benchmark : measured->benchmarks) {
          collector_.addTestOutcome(testNameOf(benchmark), TestOutcome::kPassed);
        }
        std::ranges::move(measured->benchmarks, std::back_inserter(benchmarks_));
        return "";
      }
      campaigns_.push_back(parseResults(json));
    } catch (const ResultsError& error) {
      return cleanText(error.what());
    }
    CampaignResults& results = campaigns_.back();
    addHeader(results);
    std::set<const LegResults*> begun;
    for (RunResult& run : results.runs) {
      const BuildIdentity& build = buildOf(results, run);
      LegResults& leg = legs_[legOf(build)];
      if (begun.insert(&leg).second) {
        leg.collector.beginInput(collector_.input());
        leg.campaigns.push_back({build, results.shard, results.interrupted});
      }
      readRun(run, collector_, filter_);
      readRun(run, leg.collector, filter_);
      run.events = std::vector<std::string>();
      run.timeline = {};
      std::string().swap(run.output);
      leg.campaigns.back().runs.push_back(run);
    }
    return "";
  }

  void addHeader(const CampaignResults& results) {
    headers_.push_back({.build = results.build,
                        .shard = results.shard,
                        .interrupted = results.interrupted,
                        .missing = results.missing});
    if (results.interrupted) collector_.addGap("runs are missing");
    if (results.runs.empty()) {
      collector_.ran_nothing = true;
    } else if (std::ranges::count(results.runs, Verdict::kSkipped, &RunResult::verdict) ==
               std::ssize(results.runs)) {
      collector_.addGap("every run was skipped");
    }
  }

  void addDamagedFile(const std::string& why) {
    if (why.empty()) return;
    const std::string name = fileNameOf(collector_.input());
    FailureSighting sighting{.failure = {.kind = "damaged-file",
                                         .origin = FailureOrigin::kInfrastructure,
                                         .title = "a damaged " + name},
                             .key = normalizeMessage(name)};
    sighting.addToExcerpt(why);
    collector_.add(std::move(sighting));
  }

  StackFrameFilter filter_;
  FailureCollector collector_;
  std::vector<CampaignResults> campaigns_;
  std::vector<CampaignResults> headers_;  ///< The campaigns without their runs.
  std::set<std::string> empty_results_;
  std::vector<BenchmarkRatio> benchmarks_;
  std::map<std::string, LegResults> legs_;
  std::vector<std::string> skipped_files_;
  std::set<std::string> seen_paths_;
  std::optional<NewestLog> newest_log_;
};

Triage::Triage() : impl_(std::make_unique<Impl>()) {}
Triage::~Triage() = default;

void Triage::ignoreFrames(const std::string& path) { impl_->ignoreFrames(path); }
void Triage::read(const std::string& path) { impl_->readPath(path); }

void Triage::read(const std::string& name, std::string_view content) {
  InputFile input(name, content);
  impl_->read(input, false, 0);
}

TriageFindings Triage::finish(bool job_failed) { return impl_->finish(job_failed); }
std::map<std::string, TriageFindings> Triage::finishLegs() { return impl_->finishLegs(); }
TriageCaveats Triage::caveats(bool all_shards) const { return impl_->caveats(all_shards); }
const std::vector<std::string>& Triage::skippedFiles() const { return impl_->skippedFiles(); }

}  // namespace moonquake::reports
