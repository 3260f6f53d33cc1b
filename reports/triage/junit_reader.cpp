#include "reports/triage/junit_reader.h"

#include <pugixml.hpp>

#include "reports/triage/log_parser.h"
#include "reports/triage/log_text.h"
#include "reports/triage/run_reader.h"
#include "reports/triage/termination.h"

namespace moonquake::reports {
namespace {

std::string textOf(pugi::xml_node element) {
  std::string text;
  for (const pugi::xml_node piece : element.children()) text += piece.value();
  return text;
}

bool isFailure(pugi::xml_node element) {
  return element.name() == std::string_view("failure") ||
         element.name() == std::string_view("error");
}

RunnerTest runnerTestOf(pugi::xml_node test) {
  const std::string name = test.attribute("name").value();
  const std::string class_name = test.attribute("classname").value();
  // Only CTest repeats the test's name as its class name.
  if (class_name == name) return {cleanTestName(name), ctestCommand(cleanTestName(name), "")};
  return {cleanTestName(class_name.empty() ? name : class_name + "." + name), ""};
}

/// `moonquake report` writes a case for each run, with the class "LEG.SCENARIO".
RunResult runOf(pugi::xml_node test, pugi::xml_node failure) {
  static const Regex kViolation(R"(^([a-z]+): (.*))");
  const std::string_view class_name = test.attribute("classname").value();
  RunResult run{.scenario = std::string(class_name.substr(class_name.find('.') + 1)),
                .verdict = !failure ? Verdict::kPass : Verdict::kFail,
                .output = textOf(test.child("system-err"))};
  if (!test.child("error").empty()) run.verdict = Verdict::kInconclusive;
  static const Regex kNotJudged("^not judged: (.*)");
  const std::string printed = textOf(test.child("system-out"));
  if (const RegexMatch names = kNotJudged.find(printed)) run.not_judged.emplace_back(names[1]);
  const std::string text = textOf(failure);
  for (std::string_view rest = text; !rest.empty();) {
    const RegexMatch named = kViolation.find(takeLine(rest));
    if (named[1] == "replay") {
      run.replay = named[2];
    } else if (named) {
      run.violations.push_back({std::string(named[1]), std::string(named[2])});
    }
  }
  // Of many runs that failed alike, the report describes only the first few in full.
  if (run.verdict == Verdict::kFail && run.violations.empty()) run.verdict = Verdict::kSkipped;
  return run;
}

bool isOurRoot(pugi::xml_node node) {
  return node.name() == std::string_view("testsuites") &&
         node.attribute("name").value() == std::string_view("moonquake");
}

/// Removes the XML namespace prefix from each element's name.
struct XmlPrefixRemover : pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& node) override {
    const std::string name = node.name();
    if (const std::size_t colon = name.find(':'); colon != std::string::npos)
      node.set_name(&name[colon + 1]);
    return true;
  }
};

class JunitTestReader : public pugi::xml_tree_walker {
 public:
  JunitTestReader(FailureCollector& collector, const StackFrameFilter& filter)
      : collector_(collector), filter_(filter) {}

  bool for_each(pugi::xml_node& node) override {
    if (isOurRoot(node) &&
        node.attribute("tests").as_ullong(1) == node.attribute("skipped").as_ullong()) {
      collector_.ran_nothing = true;
    }
    // A suite whose set-up failed has no test case to attribute the failure to.
    const bool suite_failed =
        node.name() == std::string_view("testsuite") && node.find_child(isFailure);
    if (suite_failed || node.name() == std::string_view("testcase")) read(node);
    return true;
  }

 private:
  void read(pugi::xml_node test) {
    const pugi::xml_node failure = test.find_child(isFailure);
    const std::string_view status = test.attribute("status").value();
    if (!failure && (test.child("skipped") || status == "notrun" || status == "disabled")) return;

    if (test.parent().parent().attribute("name").value() == std::string_view("moonquake")) {
      if (failure.attribute("type").value() == std::string_view("missing")) {
        return collector_.addGap(failure.attribute("message").value());
      }
      return readRun(runOf(test, failure), collector_, filter_, SightingRank::kCaseFailed);
    }

    const RunnerTest runner_test = runnerTestOf(test);
    LogParser log(collector_, filter_, runner_test);
    for (const pugi::xml_node part : test.children()) {
      if (!isFailure(part) && !std::string_view(part.name()).starts_with("system-")) continue;
      const std::string text = textOf(part);
      log.read(text.empty() ? part.attribute("message").value() : text);
      log.read("\n");
    }
    log.end();
    if (!failure) return collector_.addTestOutcome(runner_test.name, TestOutcome::kPassed);

    static const Regex kLocation(R"((?m)^(\S+\.\w+:\d+)\b)");
    const std::string message = cleanText(failure.attribute("message").value());
    const std::string text = cleanText(textOf(failure));
    FailureSighting sighting = log.newSighting("");
    sighting.rank =
        message.empty() && text.empty() ? SightingRank::kNoDetail : SightingRank::kExitStatus;
    sighting.addToExcerpt(text.empty() ? message : text);
    if (text.empty()) sighting.addToExcerpt(log.unexplainedFailure().failure.excerpt);
    sighting.failure.location = shortLocation(kLocation.find(text)[1]);
    collector_.addTestOutcome(runner_test.name, describeTestStatus(sighting, message));
    log.add(std::move(sighting));
  }

  FailureCollector& collector_;
  const StackFrameFilter& filter_;
};

}  // namespace

std::string readJunit(std::string xml, FailureCollector& collector,
                      const StackFrameFilter& filter) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer_inplace(xml.data(), xml.size());
  XmlPrefixRemover remover;
  document.traverse(remover);
  JunitTestReader reader(collector, filter);
  document.traverse(reader);
  if (parsed) return "";
  return "not valid XML at byte " + std::to_string(parsed.offset) + ": " + parsed.description();
}

}  // namespace moonquake::reports
