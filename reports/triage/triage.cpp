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

/// Results and JUnit files are held in memory. Logs are not, and have no limit.
constexpr std::size_t kLargestDocument = kLargestResults;
constexpr std::size_t kLargestList = 1 << 20;

}  // namespace

class Triage::Reader {
 public:
  void ignoreFrames(const std::string& path) {
    const std::string text = cleaned(Input(path).rest(kLargestList));
    std::string_view rest = text;
    for (int number = 1; !rest.empty(); ++number) {
      const std::string_view line = trimmed(takeLine(rest));
      if (line.empty() || line.starts_with('#')) continue;
      const std::string error = filter_.ignore(line);
      if (error.empty()) continue;
      throw TriageError(
          cleaned(fmt::format("{}:{}: not a regular expression: {}", path, number, error)));
    }
  }

  void readPath(const std::string& path) {
    const bool folder = isFolder(path);
    for (const std::string& file : folder ? filesUnder(path) : std::vector{path}) {
      if (!seen_.insert(identityOf(file)).second) continue;
      Input input(file);
      read(input, folder, timeOfLastWrite(file));
    }
  }

  /// A file that the user did not name must not keep the others from being read.
  void read(Input& input, bool in_folder, std::int64_t written) {
    const Format format = input.format();
    if (in_folder && format == Format::kCompressed) passed_over_.push_back(cleaned(input.name()));
    // A campaign that cannot write its results leaves the file empty.
    if (input.empty() && format == Format::kResults)
      emptied_.insert(cleaned(input.name()) + ": it is empty");
    if (input.empty() || (in_folder && format >= Format::kCompressed)) return;
    if (format == Format::kCompressed) {
      throw TriageError(input.name() + ": is compressed; unpack it, or pipe it in");
    }
    tally_.beginInput(input.name());
    if (format == Format::kJunit) {
      addDamage(readJunit(input.rest(kLargestDocument), tally_, filter_));
    } else if (format == Format::kResults) {
      const std::string damage = readCampaign(input.rest(kLargestDocument));
      if (!damage.empty() && !in_folder) throw TriageError(input.name() + ": " + damage);
      addDamage(damage);
    } else {
      readLog(input, written);
    }
  }

  Findings finish(bool job_failed) {
    const bool unexplained = job_failed && tally_.failures().empty();
    if (unexplained) {
      tally_.beginInput(newest_ ? newest_->name : "its results");
      tally_.add(newest_ ? newest_->ending : Log(tally_, filter_).unexplained());
    }
    Findings findings = tally_.finish();
    if (unexplained) findings.inputs.pop_back();
    findings.campaigns = std::move(campaigns_);
    findings.benchmarks = std::move(benchmarks_);
    return findings;
  }

  std::map<std::string, Findings> finishLegs() {
    std::map<std::string, Findings> all;
    for (auto& [name, leg] : legs_) {
      Findings& findings = all[name] = leg.tally.finish();
      findings.campaigns = std::move(leg.campaigns);
    }
    return all;
  }

  Caveats caveats(bool all_shards) const {
    Caveats caveats = tally_.caveats();
    caveats.gaps.insert(emptied_.begin(), emptied_.end());
    if (all_shards) {
      for (std::string& line : describeMissing(merge(heads_, 0)))
        caveats.gaps.insert(cleaned(line));
    }
    // With more shards than runs, some shards rightly have none.
    if (tally_.ran_nothing && !tally_.ran_something) caveats.gaps.insert("no run was judged");
    return caveats;
  }

  const std::vector<std::string>& passedOver() const { return passed_over_; }

 private:
  struct Newest {
    std::string name;
    std::int64_t written = 0;
    Sighting ending;
  };

  struct Leg {
    Tally tally;
    std::vector<Results> campaigns;
  };

  void readLog(Input& input, std::int64_t written) {
    Log log(tally_, filter_);
    for (std::string_view piece = input.next(); !piece.empty(); piece = input.next()) {
      log.read(piece);
    }
    log.end();
    if (std::exchange(tally_.in_campaign, false))
      tally_.addGap("it stops before the campaign's end");
    if (!newest_ || written >= newest_->written) {
      newest_ = {input.name(), written, log.unexplained()};
    }
  }

  std::string readCampaign(std::string_view json) {
    try {
      if (std::optional<BenchmarkResults> measured = parseBenchmarks(json)) {
        campaigns_.push_back({.build = measured->build});
        tally_.ran_something = true;
        for (const BenchmarkRatio& benchmark : measured->benchmarks) {
          tally_.verdict(testNameOf(benchmark), Outcome::kPassed);
        }
        std::ranges::move(measured->benchmarks, std::back_inserter(benchmarks_));
        return "";
      }
      campaigns_.push_back(parseResults(json));
    } catch (const ResultsError& error) {
      return cleaned(error.what());
    }
    Results& results = campaigns_.back();
    addHead(results);
    std::set<const Leg*> begun;
    for (Run& run : results.runs) {
      const Build& build = buildOf(results, run);
      Leg& leg = legs_[legOf(build)];
      if (begun.insert(&leg).second) {
        leg.tally.beginInput(tally_.input());
        leg.campaigns.push_back({build, results.shard, results.interrupted});
      }
      readRun(run, tally_, filter_);
      readRun(run, leg.tally, filter_);
      run.events = std::vector<std::string>();
      run.timeline = {};
      std::string().swap(run.output);
      leg.campaigns.back().runs.push_back(run);
    }
    return "";
  }

  void addHead(const Results& results) {
    heads_.push_back({.build = results.build,
                      .shard = results.shard,
                      .interrupted = results.interrupted,
                      .missing = results.missing});
    if (results.interrupted) tally_.addGap("runs are missing");
    if (results.runs.empty()) {
      tally_.ran_nothing = true;
    } else if (std::ranges::count(results.runs, Verdict::kSkipped, &Run::verdict) ==
               std::ssize(results.runs)) {
      tally_.addGap("every run was skipped");
    }
  }

  void addDamage(const std::string& why) {
    if (why.empty()) return;
    const std::string name = fileOf(tally_.input());
    Sighting sighting{.failure = {.kind = "damaged-file",
                                  .nature = Nature::kInfrastructure,
                                  .title = "a damaged " + name},
                      .key = generalised(name)};
    sighting.quote(why);
    tally_.add(std::move(sighting));
  }

  FrameFilter filter_;
  Tally tally_;
  std::vector<Results> campaigns_;
  std::vector<Results> heads_;  ///< Of the campaigns, without their runs.
  std::set<std::string> emptied_;
  std::vector<BenchmarkRatio> benchmarks_;
  std::map<std::string, Leg> legs_;
  std::vector<std::string> passed_over_;
  std::set<std::string> seen_;
  std::optional<Newest> newest_;
};

Triage::Triage() : reader_(std::make_unique<Reader>()) {}
Triage::~Triage() = default;

void Triage::ignoreFrames(const std::string& path) { reader_->ignoreFrames(path); }
void Triage::read(const std::string& path) { reader_->readPath(path); }

void Triage::read(const std::string& name, std::string_view content) {
  Input input(name, content);
  reader_->read(input, false, 0);
}

Findings Triage::finish(bool job_failed) { return reader_->finish(job_failed); }
std::map<std::string, Findings> Triage::finishLegs() { return reader_->finishLegs(); }
Caveats Triage::caveats(bool all_shards) const { return reader_->caveats(all_shards); }
const std::vector<std::string>& Triage::passedOver() const { return reader_->passedOver(); }

}  // namespace moonquake::reports
