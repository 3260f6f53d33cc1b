#include "reports/triage/run_reader.h"

#include "reports/triage/log_parser.h"
#include "reports/triage/log_text.h"
#include "reports/triage/termination.h"

namespace moonquake::reports {
namespace {

struct Rewrite {
  Pattern pattern;
  std::string_view with;
};

/// Of a live node's end, what a simulated run would say: no time, and no node's name.
std::string causeOf(std::string_view message) {
  static const Pattern kWhoAndWhen(R"(^at \S+ s, (?:\S+ was lost: |as \S+ exited, ))");
  return kWhoAndWhen.replace(message, "");
}

/// Takes out of the checkers' sentences what depends on the scenario and the seed: times, nodes'
/// names, and whose bytes were found where. Numbers are left to `generalised`.
std::string whatBroke(std::string_view message) {
  static const Rewrite kRewrites[] = {
      {Pattern(R"(^at \S+ s, |^(?:in flow \d+, )?(?:between \S+ and \S+, )?)"), ""},
      {Pattern(R"( \((?:flow|meant for offset|peer) .*?\))"), ""},
      {Pattern(R"(\S+ (?:slot|local buffer) \d+ held .*?(?: at offset \d+|bytes(,)))"),
       R"(memory held other bytes\1)"},
      {Pattern(R"(\S+ -> \S+)"), "a flow"},
      {Pattern(R"(^\S+'s )"), "a node's "},
      {Pattern(R"(^\S+ (misused|received|held \d))"), R"(a node \1)"},
      {Pattern(R"((failed on|openSegment of) \S+,)"), R"(\1 a node,)"},
      {Pattern(R"((RDMA device: )\S+: )"), R"(\1)"},
      {Pattern(R"((left behind [^:]+):.*)"), R"(\1)"},
      {Pattern(R"(\S+( and the control channel worked in time: \w+).*)"), R"(a path\1)"},
      {Pattern(R"((no end) after .*)"), R"(\1 within the time limit)"},
      {Pattern(R"(^(\S+) is .*; expected .*)"), R"(\1 is not as expected)"},
      {Pattern(R"(\btask \d+)"), "a task"},
  };
  std::string text = causeOf(clipped(takeLine(message), 1000));
  for (const auto& [pattern, with] : kRewrites) text = pattern.replace(text, with);
  return generalised(text);
}

bool isHang(const Violation& violation) {
  return violation.promise == "crash" && violation.message.starts_with("no end after ");
}

/// The harness only passes on how the process ended. What it printed says why.
bool isEndOfProcess(const Violation& violation) {
  static const Pattern kEnd(
      R"(^the process |^SIG[A-Z]+ in thread "|\w+Sanitizer:|: runtime error: )");
  return kEnd.in(causeOf(violation.message));
}

void addViolation(const Violation& violation, Log& log) {
  static const Pattern kNotInAKind(R"([^a-z0-9_-]+)");
  Sighting sighting = log.sight("");
  const std::string message = cleaned(violation.message);
  const std::string promise = kNotInAKind.replace(violation.promise.substr(0, 40), "-");
  sighting.quote(message);
  sighting.key = whatBroke(message);
  sighting.failure.kind = isHang(violation) ? "hang" : promise;
  // A promise is the engine's, but an expectation is one scenario's.
  if (promise == "expect") sighting.key += " in " + sighting.test;
  sighting.failure.title = "violation of " + promise + ": " + sighting.key;
  if (causeOf(message).starts_with("the process died of signal 9 ")) describeKill(sighting);
  log.add(std::move(sighting));
}

}  // namespace

void readRun(const Run& run, Tally& tally, const FrameFilter& filter, Rank ceiling) {
  for (const std::string& name : run.not_judged) tally.addNotJudged(name);
  if (run.verdict == Verdict::kInconclusive)
    tally.addGap("a run of " + run.scenario + " was inconclusive");
  if (run.verdict != Verdict::kPass && run.verdict != Verdict::kFail) return;
  tally.ran_something = true;
  const bool failed = run.verdict == Verdict::kFail;
  const std::string name = testName(run.scenario);
  tally.verdict(name, failed ? Outcome::kFailed : Outcome::kPassed);
  // A run that passes with violations was meant to have them.
  if (!failed && (run.output.empty() || !run.violations.empty())) return;

  Log log(tally, filter, {name, run.replay}, ceiling);
  bool hung = false;
  for (const Violation& violation : run.violations) hung = hung || isHang(violation);
  if (!hung) log.read(run.output);
  log.end();
  const bool explained = log.causes() > 0;

  for (const Violation& violation : run.violations) {
    // Once a promise is broken, the next ones are its echoes; but a leak or a crash is news.
    const bool echo = &violation != run.violations.data() && violation.promise != "leak" &&
                      violation.promise != "crash";
    if (!echo && !(explained && isEndOfProcess(violation))) addViolation(violation, log);
  }
  if (failed && run.violations.empty() && !explained)
    addViolation({"unrecognised", run.reason}, log);
}

}  // namespace moonquake::reports
