#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include "harness/campaign/console.h"
#include "harness/cli/subcommand.h"
#include "harness/known_failures/known_failures.h"
#include "reports/history/summary.h"
#include "reports/text/markdown.h"
#include "reports/triage/slowdown.h"
#include "reports/triage/triage.h"

namespace moonquake::cli {
namespace {

using reports::Assessment;
using reports::Findings;
using reports::History;

void refuseWithout(const Arguments& arguments, const std::string& option, bool has_it,
                   const std::string& need) {
  if (arguments.has(option) && !has_it) throw UsageError(option + " needs " + need);
}

void checkUsage(const Arguments& arguments) {
  const bool reads = !arguments.operands.empty();
  if (!reads && !arguments.has("--history")) {
    throw UsageError("triage needs a FILE, a folder, or - for standard input; or else --history");
  }
  refuseWithout(arguments, "--run", arguments.has("--history"), "--history");
  if (arguments.get("--run") == "") throw UsageError("--run is empty");
  for (const char* option : {"--commit", "--leg"}) {
    refuseWithout(arguments, option, arguments.has("--run"), "--run and --history");
  }
  for (const char* option : {"--commit", "--leg", "--failed", "--reproduce", "--ignore-frames"}) {
    refuseWithout(arguments, option, reads, "a FILE");
  }
}

void addCommands(const Arguments& arguments, Findings& findings) {
  for (reports::Failure& failure : findings.failures) {
    if (failure.reproduce.empty()) failure.reproduce = arguments.get("--reproduce").value_or("");
  }
}

Findings readInputs(const Arguments& arguments, reports::Triage& triage) {
  for (const std::string& path : arguments.all("--ignore-frames")) triage.ignoreFrames(path);
  for (const std::string& path : arguments.operands) triage.read(path);
  for (const std::string& name : triage.passedOver()) {
    print(stderr, "moonquake: " + name + " is compressed, and was not read\n");
  }
  Findings findings = triage.finish(arguments.has("--failed"));
  addCommands(arguments, findings);
  return findings;
}

reports::RunKey keyOf(const Arguments& arguments, const Findings& findings) {
  const reports::Build* build = findings.campaigns.empty() ? nullptr : &findings.campaigns[0].build;
  return {.id = arguments.get("--run").value_or(""),
          .commit = arguments.get("--commit").value_or(build != nullptr ? build->commit : ""),
          .leg = arguments.get("--leg").value_or(build != nullptr ? legOf(*build) : "default")};
}

/// Returns the legs' names. Results of several legs go each to its own, unless --leg names one.
std::set<std::string> record(const Arguments& arguments, reports::Triage& triage,
                             const Findings& findings, History& history) {
  std::map<std::string, Findings> legs = triage.finishLegs();
  if (arguments.has("--leg") || legs.size() < 2) {
    const reports::RunKey key = keyOf(arguments, findings);
    history.record(key, findings, findings.benchmarks);
    return {key.leg};
  }
  std::set<std::string> placed;
  for (const auto& [name, leg] : legs) {
    for (const reports::Failure& failure : leg.failures) placed.insert(failure.signature);
  }
  const auto is_placed = [&placed](const auto& failure) {
    return placed.contains(failure.signature);
  };
  if (!findings.benchmarks.empty() || !std::ranges::all_of(findings.failures, is_placed)) {
    throw UsageError(
        "the results are of several legs, and nothing tells which the other inputs are of; "
        "record one leg at a time");
  }
  std::set<std::string> names;
  for (auto& [name, leg] : legs) {
    addCommands(arguments, leg);
    history.record(keyOf(arguments, leg), leg);
    names.insert(name);
  }
  return names;
}

/// A Markdown list of the first few, or nothing if there are none.
std::string listUnder(std::string_view heading, const std::set<std::string>& items) {
  constexpr std::size_t kMostListed = 10;
  if (items.empty()) return "";
  std::string text = "\n## " + std::string(heading) + "\n\n";
  std::size_t listed = 0;
  for (const std::string& item : items) {
    if (++listed > kMostListed) return text + "- and more\n";
    text += "- " + reports::code(item) + "\n";
  }
  return text;
}

int triage(const Arguments& arguments) {
  checkUsage(arguments);
  std::vector<reports::KnownFailure> known;
  if (const auto path = arguments.get("--known")) known = harness::readKnownFailures(*path);

  const bool reads = !arguments.operands.empty();
  const bool records = reads && arguments.has("--run");
  const std::string run = arguments.get("--run").value_or("");
  reports::Triage reader;
  Findings findings = reads ? readInputs(arguments, reader) : Findings();
  std::optional<History> history;
  if (const auto path = arguments.get("--history")) {
    history.emplace(*path, records ? History::Access::kWrite : History::Access::kRead);
  }
  if (history && !findings.benchmarks.empty()) {
    addSlowdowns(findings, history->trends(run), run, keyOf(arguments, findings).leg);
    addCommands(arguments, findings);
  }
  std::set<std::string> legs;
  if (records) legs = record(arguments, reader, findings, *history);

  const auto marked = [&known](Assessment assessment) {
    markKnown(assessment, known);
    return assessment;
  };
  const Assessment own =
      marked(reads ? assess(findings, history ? &*history : nullptr) : assess(*history, run));
  // The whole run so far also tells what was fixed.
  const Assessment whole = records ? marked(assess(*history, run)) : own;
  print(stdout, arguments.has("--json") ? toJson(own, !reads) : markdownSummary(whole));
  // A history collects a leg's shards over several calls, and so it alone can tell what is absent.
  const reports::Caveats caveats = reader.caveats(!records);
  print(arguments.has("--json") ? stderr : stdout,
        listUnder("Incomplete", caveats.gaps) + listUnder("Not judged", caveats.not_judged));
  if (own.failed()) return kExitFailed;
  if (reads && findings.inputs.empty()) {
    print(stderr, "moonquake: there was nothing to read\n");
    return kExitInconclusive;
  }
  const auto falls_short = [&legs](const reports::LegStanding& leg) {
    return legs.contains(leg.name) && (leg.outcome == reports::LegOutcome::kPartial ||
                                       leg.outcome == reports::LegOutcome::kAbsent);
  };
  const bool incomplete =
      own.incomplete() || std::ranges::any_of(whole.legs, falls_short) || !caveats.gaps.empty();
  return incomplete ? kExitInconclusive : kExitPassed;
}

}  // namespace

Command triageCommand() {
  return {
      .name = "triage",
      .help = "Find the failures in logs and results, and tell new from old.",
      .operand = "FILE",
      .operand_help =
          "A log, results.json, JUnit XML, a folder of them, or - for standard input. "
          "With none, sums up a run of the history.",
      .options = {{"--failed", "", "The job failed: if nothing is recognised, report that."},
                  {"--ignore-frames", "FILE",
                   "Regular expressions, one a line, for frames that are not the program's own.",
                   true},
                  {"--reproduce", "COMMAND", "For failures whose log gives no command."},
                  {"--history", "DB", "Look the failures up here; with --run, record them."},
                  {"--run", "ID", "The run that these inputs belong to."},
                  {"--commit", "SHA", "What it built. Default: as results.json says."},
                  {"--leg", "NAME", "Its part that they come from. Default: likewise."},
                  {"--known", "FILE", "Known failures, which do not fail the command."},
                  {"--json", "", "Print JSON, not Markdown."}},
      .run = triage,
      .needs_operand = false};
}

}  // namespace moonquake::cli
