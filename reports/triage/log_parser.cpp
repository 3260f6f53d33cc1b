#include "reports/triage/log_parser.h"

#include <algorithm>
#include <utility>

#include "reports/triage/line_prefix.h"
#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

/// A longer line is read in pieces, which overlap so that no cue falls between two.
constexpr std::size_t kLongestLine = 64 << 10;
constexpr std::size_t kOverlap = 512;
constexpr std::size_t kTailWidth = 400;
constexpr std::size_t kLongestTestName = 300;
constexpr std::size_t kMostSources = 512;

const Pattern kComplaint(R"((?i)error|fail|fatal|cannot|can't|unable|denied|not found|no such)");
const Pattern kEcho(R"(\*\*\* |exit (?:code|status)|ninja: build stopped|FAILED: )");

const Pattern kRaised(R"(^[\w.]+(?:Error|Exception): )");
const Pattern kOfSurroundings("Connect|Time[Oo]ut|URL|HTTP|SSL|OSError|Process");

/// The last line that reads like a cause.
std::string_view complaintIn(std::string_view lines) {
  std::string_view complaint;
  while (!lines.empty()) {
    const std::string_view line = takeLine(lines);
    if (kComplaint.in(line) && !kEcho.in(line)) complaint = trimmed(line);
  }
  return complaint;
}

const PatternSet& cues() {
  static const PatternSet kCues([] {
    std::vector<std::string_view> sources;
    for (const Shape& shape : shapes()) sources.push_back(shape.cue);
    return sources;
  }());
  return kCues;
}

}  // namespace

std::string testName(std::string_view name) {
  if (isPlain(name)) return std::string(clipped(trimmed(name), kLongestTestName));
  std::string text = cleaned(name);
  std::ranges::replace(text, '\n', ' ');
  return std::string(clipped(trimmed(text), kLongestTestName));
}

Log::Log(Tally& tally, const FrameFilter& filter, Suite suite, Rank ceiling)
    : tally_(tally), filter_(filter), suite_(std::move(suite)), ceiling_(ceiling) {}

void Log::read(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view room = bytes.substr(0, kLongestLine - partial_.size());
    const std::size_t end = room.find('\n');
    if (end == std::string_view::npos) {
      partial_ += room;
      bytes.remove_prefix(room.size());
      if (partial_.size() < kLongestLine) return;
      const std::size_t last_return = partial_.rfind('\r');
      const bool splits = last_return != std::string::npos;
      readBytesOfLine(std::string_view(partial_).substr(0, last_return));
      partial_.erase(0, splits ? last_return + 1 : kLongestLine - kOverlap);
      continue;
    }
    readBytesOfLine(partial_.empty() ? room.substr(0, end) : partial_.append(room, 0, end));
    partial_.clear();
    bytes.remove_prefix(end + 1);
  }
}

void Log::readBytesOfLine(std::string_view bytes) {
  if (bytes.ends_with('\r')) bytes.remove_suffix(1);
  if (isPlain(bytes)) return readLine(bytes);
  const std::string text = cleaned(bytes);
  for (std::string_view rest = text; !rest.empty();) readLine(takeLine(rest));
}

void Log::readLine(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  if (text.empty()) return;
  tail_[lines_++ % tail_.size()] = clipped(text, kTailWidth);
  const std::vector<int> found = cues().in(text);
  if (reading_ || !found.empty()) dispatch(text, found);
}

void Log::dispatch(std::string_view text, const std::vector<int>& cues) {
  const SourcedLine line = splitPrefixes(text);
  if (line.text.empty() || (cues.empty() && !processes_.contains(line.source))) return;
  if (processes_.size() == kMostSources && !processes_.contains(line.source)) {
    processes_.extract(processes_.begin()).mapped().flush();
  }
  Process& process = processes_.try_emplace(line.source, *this, line.source).first->second;
  if (!process.continues({line.text, !cues.empty()})) {
    for (const int shape : cues) {
      if (shapes()[shape].begin(line.text, process)) break;
    }
  }
  if (cues.empty() && process.reading()) return;
  // A runner's line may have ended other processes than its own.
  std::erase_if(processes_, [](auto& entry) { return entry.second.idle(); });
  reading_ = std::ranges::any_of(processes_, [](auto& entry) { return entry.second.reading(); });
}

void Log::end() {
  readBytesOfLine(partial_);
  cut_ = !trimmed(cleaned(partial_)).empty();
  for (auto& [source, process] : processes_) process.end();
  // A runner always gives a verdict for a test that it has started, unless it is killed.
  if (std::ranges::any_of(suites_,
                          [this](auto& entry) { return !tally_.ran(entry.second.name); })) {
    cut_ = true;
    jobFailed();
  }
}

const Suite& Log::suiteOf(const std::string& source) const {
  const Suite* suite = &suite_;
  for (std::size_t size = 0; !suites_.empty(); size = source.find(kTagEnd, size) + 1) {
    const auto found = suites_.find(source.substr(0, size));
    if (found != suites_.end()) suite = &found->second;
    if (size == source.size()) break;
  }
  return *suite;
}

Sighting Log::sight(const std::string& source) const {
  const Suite& suite = suiteOf(source);
  return {.failure = {.reproduce = suite.reproduce},
          .test = suite.name,
          .suite = suite.name,
          .line = lines_};
}

void Log::add(Sighting sighting) {
  if (sighting.rank == Rank::kCause) ++causes_;
  if (sighting.suite.empty() && sighting.rank > Rank::kEnding) last_kind_ = sighting.failure.kind;
  sighting.rank = std::min(sighting.rank, ceiling_);
  tally_.add(std::move(sighting));
}

void Log::beginSuite(const std::string& source, Suite suite) {
  if (suites_.size() < kMostSources) suites_[source] = std::move(suite);
}

void Log::endSuite(const std::string& source) {
  const auto ending = suites_.find(source);
  if (ending == suites_.end()) return;
  for (auto entry = processes_.lower_bound(source);
       entry != processes_.end() && entry->first.starts_with(source); ++entry) {
    if (&suiteOf(entry->first) == &ending->second) entry->second.end();
  }
  suites_.erase(ending);
}

std::string Log::lastKind() {
  for (auto& [source, process] : processes_) process.flush();
  const bool busy =
      std::ranges::any_of(processes_, [](auto& entry) { return !entry.second.idle(); });
  return busy ? "hang" : last_kind_;
}

void Log::jobFailed() {
  if (std::exchange(failed_, true)) return;
  // A program that lived to raise an error of its own had got past its downloads.
  const std::string lines = lastLines();
  const std::string_view complaint = complaintIn(lines);
  if (kRaised.in(complaint) && !kOfSurroundings.in(complaint) && cues().in(complaint).empty()) {
    tally_.wentOn("download");
  }
  add(unexplained());
}

std::string Log::lastLines() const {
  std::string text;
  for (std::uint64_t i = lines_ - std::min<std::uint64_t>(lines_, tail_.size()); i < lines_; ++i) {
    const std::string_view line = splitPrefixes(tail_[i % tail_.size()]).text;
    if (!line.empty()) text.append(clipped(line, kTailWidth / 2 - 4)).push_back('\n');
  }
  return text;
}

Sighting Log::unexplained() const {
  Sighting sighting{.test = suite_.name, .suite = suite_.name, .rank = Rank::kExit};
  const std::string lines = lastLines();
  sighting.quote(lines);
  if (cut_) {
    sighting.failure.kind = "log-stops";
    sighting.failure.nature = Nature::kInfrastructure;
    sighting.failure.title = "the log stops before the job's end";
    return sighting;
  }
  sighting.failure.kind = "unrecognised";
  const std::string_view complaint = complaintIn(lines);
  const std::string name = fileOf(tally_.input());
  sighting.key = generalised(complaint.empty() ? name : complaint);
  sighting.failure.title = "an unrecognised failure in " + name;
  if (!complaint.empty()) sighting.failure.title.append(": ").append(complaint);
  return sighting;
}

}  // namespace moonquake::reports
