#include "harness/campaign/campaign_summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "harness/campaign/console.h"
#include "harness/campaign/failure_text.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

using reports::Run;
using reports::Verdict;

constexpr std::size_t kSeedsNamed = 8;
constexpr std::size_t kShapesShown = 2;

/// The first line of what went wrong, without its numbers, which differ from seed to seed.
std::string shapeOf(const Run& run) {
  const std::string& message = run.violations.empty() ? run.reason : run.violations[0].message;
  std::string shape = message.substr(0, message.find('\n'));
  std::erase_if(shape, [](char c) { return c >= '0' && c <= '9'; });
  return shape;
}

std::string_view labelOf(const Tally& tally) {
  if (tally[Verdict::kFail] > 0) return "FAIL";
  if (tally[Verdict::kInconclusive] > 0) return "INCONCLUSIVE";
  return tally[Verdict::kPass] > 0 ? "pass" : "skip";
}

}  // namespace

std::uint64_t Tally::total() const {
  return std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
}

std::string Tally::text() const {
  constexpr std::array kWords = {"passed", "failed", "inconclusive", "skipped"};
  std::string text;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    if (counts_[i] > 0)
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", counts_[i], kWords[i]);
  }
  return text.empty() ? "no runs" : text;
}

void Summary::add(const Run& run, bool last) {
  // After an interruption, a scenario's last run may never have come.
  if (run.file != current_.file) closeScenario();
  tally_.add(run.verdict);
  current_.name = run.scenario;
  current_.file = run.file;
  current_.tally.add(run.verdict);
  current_.stats.completed += run.stats.completed;
  current_.stats.failed += run.stats.failed;
  current_.stats.unsent += run.stats.unsent;
  current_.stats.failovers += run.stats.failovers;
  for (const reports::FaultStats& fault : run.faults) current_.fired += fault.fired;
  if (!run.not_applicable.empty()) current_.not_applicable = run.not_applicable;
  for (const std::string& name : run.not_judged) {
    if (std::ranges::count(current_.not_judged, name) == 0) current_.not_judged.push_back(name);
  }
  current_.of_library |= !run.library.empty();
  promises_.add(run);

  if (run.verdict == Verdict::kSkipped) {
    current_.skip_reason = run.reason;
  } else if (run.verdict != Verdict::kPass) {
    addTrouble(run);
  }
  if (last) closeScenario();
}

void Summary::addTrouble(const Run& run) {
  Trouble& trouble =
      current_.troubles[run.verdict == Verdict::kFail ? brokenPromises(run) : "inconclusive"];
  ++trouble.runs;
  if (trouble.first_seeds.size() < kSeedsNamed) trouble.first_seeds.push_back(run.seed);
  if (trouble.shapes_shown.size() < kShapesShown &&
      trouble.shapes_shown.insert(shapeOf(run)).second) {
    print_(describeFailure(run));
  }
}

void Summary::closeScenario() {
  const ScenarioRuns runs = std::exchange(current_, {});
  if (runs.tally.total() == 0) return;
  std::string text = fmt::format("{} {}  {}; ", labelOf(runs.tally), runs.name, runs.tally.text());
  if (runs.tally[Verdict::kSkipped] == runs.tally.total()) {
    text += runs.skip_reason + "\n";
  } else {
    text += fmt::format(
        "{} completed and {} failed, {}{}{} fired{}\n",
        reports::counted(runs.stats.completed, "task"), runs.stats.failed,
        runs.stats.unsent > 0 ? fmt::format("{} never sent, ", runs.stats.unsent) : "",
        runs.of_library ? "" : reports::counted(runs.stats.failovers, "failover") + ", ",
        reports::counted(runs.fired, "fault"),
        runs.not_judged.empty() ? "" : "; " + reports::notJudged(runs.not_judged));
  }
  for (const std::string& what : runs.not_applicable) text += "  not applicable: " + what + "\n";
  for (const auto& [what, trouble] : runs.troubles) {
    if (runs.tally.total() == 1) break;
    text += fmt::format("  {}: {}", what, trouble.runs == 1 ? "seed" : "seeds");
    for (const std::uint64_t seed : trouble.first_seeds) text += fmt::format(" {}", seed);
    if (trouble.runs > kSeedsNamed) text += fmt::format(" and {} more", trouble.runs - kSeedsNamed);
    text += "\n";
  }
  print_(text);
}

void Summary::finish(Duration elapsed, std::uint64_t missing) {
  closeScenario();
  if (const std::string table = promises_.text(); !table.empty()) print_(table);
  print_(fmt::format(
      "\n{} in {:.1f} s{}\n", tally_.text(), std::chrono::duration<double>(elapsed).count(),
      missing > 0 ? fmt::format("; stopped with {} to go", reports::counted(missing, "run")) : ""));
}

}  // namespace moonquake::cli
