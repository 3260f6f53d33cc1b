#include "reports/triage/log_parser.h"

#include <algorithm>
#include <utility>

#include "reports/triage/line_prefix.h"
#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

/// A longer line is read in chunks, which overlap so that no marker is split between two.
constexpr std::size_t kMaxLineBytes = 64 << 10;
constexpr std::size_t kOverlapBytes = 512;
constexpr std::size_t kTailWidth = 400;
constexpr std::size_t kMaxTestNameBytes = 300;
constexpr std::size_t kMaxSources = 512;

const Regex kErrorLine(R"((?i)error|fail|fatal|cannot|can't|unable|denied|not found|no such)");
const Regex kSymptomLine(R"(\*\*\* |exit (?:code|status)|ninja: build stopped|FAILED: )");

const Regex kPythonException(R"(^[\w.]+(?:Error|Exception): )");
const Regex kEnvironmentException("Connect|Time[Oo]ut|URL|HTTP|SSL|OSError|Process");

/// Returns the last line that looks like the cause of a failure.
std::string_view lastErrorLineIn(std::string_view lines) {
  std::string_view error_line;
  while (!lines.empty()) {
    const std::string_view line = takeLine(lines);
    if (kErrorLine.foundIn(line) && !kSymptomLine.foundIn(line)) error_line = trimmed(line);
  }
  return error_line;
}

const RegexSet& shapeMarkers() {
  static const RegexSet kMarkers([] {
    std::vector<std::string_view> sources;
    for (const LogShape& shape : logShapes()) sources.push_back(shape.marker);
    return sources;
  }());
  return kMarkers;
}

}  // namespace

std::string cleanTestName(std::string_view name) {
  if (isPlain(name)) return std::string(truncateUtf8(trimmed(name), kMaxTestNameBytes));
  std::string text = cleanText(name);
  std::ranges::replace(text, '\n', ' ');
  return std::string(truncateUtf8(trimmed(text), kMaxTestNameBytes));
}

LogParser::LogParser(FailureCollector& collector, const StackFrameFilter& filter,
                     RunnerTest runner_test, SightingRank max_rank)
    : collector_(collector),
      filter_(filter),
      runner_test_(std::move(runner_test)),
      max_rank_(max_rank) {}

void LogParser::read(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view chunk = bytes.substr(0, kMaxLineBytes - partial_line_.size());
    const std::size_t end = chunk.find('\n');
    if (end == std::string_view::npos) {
      partial_line_ += chunk;
      bytes.remove_prefix(chunk.size());
      if (partial_line_.size() < kMaxLineBytes) return;
      const std::size_t last_return = partial_line_.rfind('\r');
      const bool splits = last_return != std::string::npos;
      readRawLine(std::string_view(partial_line_).substr(0, last_return));
      partial_line_.erase(0, splits ? last_return + 1 : kMaxLineBytes - kOverlapBytes);
      continue;
    }
    readRawLine(partial_line_.empty() ? chunk.substr(0, end) : partial_line_.append(chunk, 0, end));
    partial_line_.clear();
    bytes.remove_prefix(end + 1);
  }
}

void LogParser::readRawLine(std::string_view bytes) {
  if (bytes.ends_with('\r')) bytes.remove_suffix(1);
  if (isPlain(bytes)) return readLine(bytes);
  const std::string text = cleanText(bytes);
  for (std::string_view rest = text; !rest.empty();) readLine(takeLine(rest));
}

void LogParser::readLine(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  if (text.empty()) return;
  tail_[line_count_++ % tail_.size()] = truncateUtf8(text, kTailWidth);
  const std::vector<int> found = shapeMarkers().matchingIndices(text);
  if (any_report_open_ || !found.empty()) dispatch(text, found);
}

void LogParser::dispatch(std::string_view text, const std::vector<int>& markers) {
  const PrefixedLogLine line = splitPrefixes(text);
  if (line.text.empty() || (markers.empty() && !processes_.contains(line.source))) return;
  if (processes_.size() == kMaxSources && !processes_.contains(line.source)) {
    processes_.extract(processes_.begin()).mapped().finishReports();
  }
  ProcessLog& process = processes_.try_emplace(line.source, *this, line.source).first->second;
  if (!process.offerToReports({line.text, !markers.empty()})) {
    for (const int shape : markers) {
      if (logShapes()[shape].begin(line.text, process)) break;
    }
  }
  if (markers.empty() && process.hasOpenReport()) return;
  // A runner's line may have ended processes other than its own.
  std::erase_if(processes_, [](auto& entry) { return entry.second.isIdle(); });
  any_report_open_ =
      std::ranges::any_of(processes_, [](auto& entry) { return entry.second.hasOpenReport(); });
}

void LogParser::end() {
  readRawLine(partial_line_);
  truncated_ = !trimmed(cleanText(partial_line_)).empty();
  for (auto& [source, process] : processes_) process.end();
  // A runner prints a result for every test that it has started, unless it is killed.
  if (std::ranges::any_of(runner_tests_,
                          [this](auto& entry) { return !collector_.hasRun(entry.second.name); })) {
    truncated_ = true;
    onJobFailed();
  }
}

const RunnerTest& LogParser::runnerTestOf(const std::string& source) const {
  const RunnerTest* runner_test = &runner_test_;
  for (std::size_t size = 0; !runner_tests_.empty(); size = source.find(kSourceTagEnd, size) + 1) {
    const auto found = runner_tests_.find(source.substr(0, size));
    if (found != runner_tests_.end()) runner_test = &found->second;
    if (size == source.size()) break;
  }
  return *runner_test;
}

FailureSighting LogParser::newSighting(const std::string& source) const {
  const RunnerTest& runner_test = runnerTestOf(source);
  return {.failure = {.reproduce = runner_test.reproduce},
          .test = runner_test.name,
          .runner_test = runner_test.name,
          .line_number = line_count_};
}

void LogParser::add(FailureSighting sighting) {
  if (sighting.rank == SightingRank::kRootCause) ++root_cause_count_;
  if (sighting.runner_test.empty() && sighting.rank > SightingRank::kJobDied)
    last_kind_ = sighting.failure.kind;
  sighting.rank = std::min(sighting.rank, max_rank_);
  collector_.add(std::move(sighting));
}

void LogParser::beginRunnerTest(const std::string& source, RunnerTest runner_test) {
  if (runner_tests_.size() < kMaxSources) runner_tests_[source] = std::move(runner_test);
}

void LogParser::endRunnerTest(const std::string& source) {
  const auto ending = runner_tests_.find(source);
  if (ending == runner_tests_.end()) return;
  for (auto entry = processes_.lower_bound(source);
       entry != processes_.end() && entry->first.starts_with(source); ++entry) {
    if (&runnerTestOf(entry->first) == &ending->second) entry->second.end();
  }
  runner_tests_.erase(ending);
}

std::string LogParser::lastFailureKind() {
  for (auto& [source, process] : processes_) process.finishReports();
  const bool busy =
      std::ranges::any_of(processes_, [](auto& entry) { return !entry.second.isIdle(); });
  return busy ? "hang" : last_kind_;
}

void LogParser::onJobFailed() {
  if (std::exchange(job_failed_, true)) return;
  // A program that ran far enough to raise its own error had finished its downloads.
  const std::string lines = lastLines();
  const std::string_view error_line = lastErrorLineIn(lines);
  if (kPythonException.foundIn(error_line) && !kEnvironmentException.foundIn(error_line) &&
      shapeMarkers().matchingIndices(error_line).empty()) {
    collector_.clearTransient("download");
  }
  add(unexplainedFailure());
}

std::string LogParser::lastLines() const {
  std::string text;
  for (std::uint64_t i = line_count_ - std::min<std::uint64_t>(line_count_, tail_.size());
       i < line_count_; ++i) {
    const std::string_view line = splitPrefixes(tail_[i % tail_.size()]).text;
    if (!line.empty()) text.append(truncateUtf8(line, kTailWidth / 2 - 4)).push_back('\n');
  }
  return text;
}

FailureSighting LogParser::unexplainedFailure() const {
  FailureSighting sighting{.test = runner_test_.name,
                           .runner_test = runner_test_.name,
                           .rank = SightingRank::kJobFailed};
  const std::string lines = lastLines();
  sighting.addToExcerpt(lines);
  if (truncated_) {
    sighting.failure.kind = "log-stops";
    sighting.failure.origin = FailureOrigin::kInfrastructure;
    sighting.failure.title = "the log stops before the job's end";
    return sighting;
  }
  sighting.failure.kind = "unrecognised";
  const std::string_view error_line = lastErrorLineIn(lines);
  const std::string name = fileNameOf(collector_.input());
  sighting.key = normalizeMessage(error_line.empty() ? name : error_line);
  sighting.failure.title = "an unrecognised failure in " + name;
  if (!error_line.empty()) sighting.failure.title.append(": ").append(error_line);
  return sighting;
}

}  // namespace moonquake::reports
