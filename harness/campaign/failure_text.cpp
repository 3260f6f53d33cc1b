#include "harness/campaign/failure_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "harness/campaign/console.h"
#include "reports/text/formatting.h"

namespace moonquake::campaign {
namespace {

constexpr std::size_t kViolationsShown = 4;
constexpr std::size_t kEventsShown = 12;
constexpr std::size_t kLinesShown = 40;
constexpr std::size_t kLineWidth = 300;

std::string indented(std::string_view text, std::size_t indent) {
  std::string shown;
  for (std::size_t lines = 0; !text.empty(); ++lines) {
    shown.append(indent, ' ');
    if (lines == kLinesShown) return shown + "(the rest is in results.json)\n";
    const std::string_view line = text.substr(0, text.find('\n'));
    shown +=
        fmt::format("{}{}\n", line.substr(0, kLineWidth), line.size() > kLineWidth ? "..." : "");
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return shown;
}

std::string describeViolations(const reports::RunResult& run) {
  const bool one_promise = std::ranges::all_of(run.violations, [&run](const auto& violation) {
    return violation.promise == run.violations.front().promise;
  });
  const std::size_t shown = std::min(run.violations.size(), kViolationsShown);
  std::string text;
  for (const reports::Violation& violation : std::span(run.violations).first(shown)) {
    text += indented((one_promise ? "" : violation.promise + ": ") + violation.message, 2);
  }
  if (shown < run.violations.size()) {
    text += fmt::format("  and {}\n",
                        reports::pluralize(run.violations.size() - shown, "more violation"));
  }
  return text;
}

}  // namespace

std::string violatedPromises(const reports::RunResult& run) {
  std::set<std::string_view> seen;
  std::string names;
  for (const reports::Violation& violation : run.violations) {
    if (seen.insert(violation.promise).second)
      names += (names.empty() ? "" : ", ") + violation.promise;
  }
  return names;
}

std::string describeFailure(const reports::RunResult& run) {
  std::string text =
      run.verdict == reports::Verdict::kFail
          ? fmt::format("FAIL {}  seed {}  {}\n", run.scenario, run.seed, violatedPromises(run))
          : fmt::format("INCONCLUSIVE {}  seed {}\n", run.scenario, run.seed);
  text += indented(run.reason, 2) + describeViolations(run);
  if (!run.events.empty()) text += "  events that led to it:\n";
  const std::size_t events = std::min(run.events.size(), kEventsShown);
  for (const std::string& event : std::span(run.events).last(events)) text += indented(event, 4);
  if (!run.output.empty()) text += "  the process printed:\n" + indented(run.output, 4);
  return text + fmt::format("  replay: {}\n", run.replay);
}

}  // namespace moonquake::campaign
