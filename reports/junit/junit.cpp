#include "reports/junit/junit.h"

#include <algorithm>
#include <pugixml.hpp>
#include <span>
#include <sstream>

#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

using RunSpan = std::span<const RunResult>;

constexpr std::size_t kMaxTextBytes = 64 << 10;

void set(pugi::xml_node node, const char* attribute, std::string_view value) {
  node.append_attribute(attribute) = toXmlText(value).c_str();
}

void setText(pugi::xml_node node, std::string_view text) {
  node.text() = toXmlText(excerpt(text, kMaxTextBytes)).c_str();
}

// Some JUnit readers refuse an exponent, or more than three decimals.
void setTime(pugi::xml_node node, RunSpan runs) {
  double seconds = 0;
  for (const RunResult& run : runs) seconds += run.wall_seconds;
  const std::string text = std::to_string(seconds);
  set(node, "time", text.substr(0, text.find('.') + 4));
}

void setCounts(pugi::xml_node node, RunSpan runs, std::size_t missing = 0) {
  const auto count = [runs](Verdict verdict, std::size_t more = 0) {
    return std::to_string(std::ranges::count(runs, verdict, &RunResult::verdict) + more);
  };
  set(node, "tests", std::to_string(runs.size() + missing));
  set(node, "failures", count(Verdict::kFail));
  set(node, "errors", count(Verdict::kInconclusive, missing));
  set(node, "skipped", count(Verdict::kSkipped));
  setTime(node, runs);
}

std::string failureText(const RunResult& run) {
  std::string text;
  for (const Violation& violation : run.violations) {
    text += violation.promise + ": " + violation.message + "\n";
  }
  if (!run.events.empty()) text += "events that led to it:\n";
  for (const std::string& event : run.events) text += "  " + event + "\n";
  return text;
}

void addOutcome(pugi::xml_node test, const RunResult& run, bool in_full) {
  setTime(test, {&run, 1});
  if (run.verdict == Verdict::kPass) {
    if (!run.not_judged.empty())
      setText(test.append_child("system-out"), formatNotJudged(run.not_judged));
    return;
  }
  if (run.verdict == Verdict::kSkipped) {
    return set(test.append_child("skipped"), "message", headlineOf(run));
  }
  const bool failed = run.verdict == Verdict::kFail;
  pugi::xml_node problem = test.append_child(failed ? "failure" : "error");
  set(problem, "type", failed ? promiseOf(run) : "inconclusive");
  set(problem, "message", headlineOf(run));
  setText(problem, "replay: " + run.replay + (in_full ? "\n" + failureText(run) : ""));
  if (in_full && !run.output.empty()) setText(test.append_child("system-err"), run.output);
}

void addSuite(pugi::xml_node root, RunSpan runs, const std::set<const RunResult*>& in_full) {
  const std::string name = legOf(runs[0].build) + "." + runs[0].scenario;
  pugi::xml_node suite = root.append_child("testsuite");
  set(suite, "name", name);
  setCounts(suite, runs);
  // JUnit readers treat cases with the same name as retries of one test, and show only one of them.
  std::map<std::string, int> uses;
  for (const RunResult& run : runs) {
    std::string title = "seed " + std::to_string(run.seed);
    if (!run.mode.empty() && run.mode != "sim") title += ", " + run.mode;
    if (const int nth = ++uses[title]; nth > 1) title += " (" + std::to_string(nth) + ")";
    pugi::xml_node test = suite.append_child("testcase");
    set(test, "classname", name);
    set(test, "name", title);
    addOutcome(test, run, in_full.contains(&run));
  }
}

void addMissing(pugi::xml_node root, std::span<const MissingShard> shards) {
  pugi::xml_node suite = root.append_child("testsuite");
  set(suite, "name", "missing");
  setCounts(suite, {}, shards.size());
  for (const MissingShard& missing : shards) {
    pugi::xml_node test = suite.append_child("testcase");
    set(test, "classname", missing.leg.empty() ? "missing" : "missing." + missing.leg);
    set(test, "name", "shard " + missing.shard);
    const pugi::xml_node error = test.append_child("error");
    set(error, "type", "missing");
    set(error, "message", describe(missing));
  }
}

}  // namespace

std::string toJunit(const CampaignResults& merged) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("testsuites");
  set(root, "name", "moonquake");
  setCounts(root, merged.runs, merged.missing.size());
  if (!merged.missing.empty()) addMissing(root, merged.missing);
  const std::set<const RunResult*> in_full = shownInFull(merged);
  for (auto first = merged.runs.begin(); first != merged.runs.end();) {
    const auto last = std::find_if(first, merged.runs.end(), [first](const RunResult& run) {
      return run.scenario != first->scenario || legOf(run.build) != legOf(first->build);
    });
    addSuite(root, {first, last}, in_full);
    first = last;
  }
  std::ostringstream xml;
  document.save(xml, "");
  return xml.str();
}

}  // namespace moonquake::reports
