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

Suite suiteOf(pugi::xml_node test) {
  const std::string name = test.attribute("name").value();
  const std::string group = test.attribute("classname").value();
  // CTest alone repeats the name.
  if (group == name) return {testName(name), ctestCommand(testName(name), "")};
  return {testName(group.empty() ? name : group + "." + name), ""};
}

/// `moonquake report` writes a case for each run, with the class "LEG.SCENARIO".
Run runOf(pugi::xml_node test, pugi::xml_node failure) {
  static const Pattern kViolation(R"(^([a-z]+): (.*))");
  const std::string_view group = test.attribute("classname").value();
  Run run{.scenario = std::string(group.substr(group.find('.') + 1)),
          .verdict = !failure ? Verdict::kPass : Verdict::kFail,
          .output = textOf(test.child("system-err"))};
  if (!test.child("error").empty()) run.verdict = Verdict::kInconclusive;
  static const Pattern kNotJudged("^not judged: (.*)");
  const std::string printed = textOf(test.child("system-out"));
  if (const Match names = kNotJudged.find(printed)) run.not_judged.emplace_back(names[1]);
  const std::string text = textOf(failure);
  for (std::string_view rest = text; !rest.empty();) {
    const Match named = kViolation.find(takeLine(rest));
    if (named[1] == "replay") {
      run.replay = named[2];
    } else if (named) {
      run.violations.push_back({std::string(named[1]), std::string(named[2])});
    }
  }
  // Of many runs that failed alike, only the first few are told in full.
  if (run.verdict == Verdict::kFail && run.violations.empty()) run.verdict = Verdict::kSkipped;
  return run;
}

bool isOurRoot(pugi::xml_node node) {
  return node.name() == std::string_view("testsuites") &&
         node.attribute("name").value() == std::string_view("moonquake");
}

struct PrefixRemover : pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& node) override {
    const std::string name = node.name();
    if (const std::size_t colon = name.find(':'); colon != std::string::npos)
      node.set_name(&name[colon + 1]);
    return true;
  }
};

class TestReader : public pugi::xml_tree_walker {
 public:
  TestReader(Tally& tally, const FrameFilter& filter) : tally_(tally), filter_(filter) {}

  bool for_each(pugi::xml_node& node) override {
    if (isOurRoot(node) &&
        node.attribute("tests").as_ullong(1) == node.attribute("skipped").as_ullong()) {
      tally_.ran_nothing = true;
    }
    // A suite that fails to set itself up has no case to blame.
    const bool broke = node.name() == std::string_view("testsuite") && node.find_child(isFailure);
    if (broke || node.name() == std::string_view("testcase")) read(node);
    return true;
  }

 private:
  void read(pugi::xml_node test) {
    const pugi::xml_node failure = test.find_child(isFailure);
    const std::string_view status = test.attribute("status").value();
    if (!failure && (test.child("skipped") || status == "notrun" || status == "disabled")) return;

    if (test.parent().parent().attribute("name").value() == std::string_view("moonquake")) {
      if (failure.attribute("type").value() == std::string_view("missing")) {
        return tally_.addGap(failure.attribute("message").value());
      }
      return readRun(runOf(test, failure), tally_, filter_, Rank::kCase);
    }

    const Suite suite = suiteOf(test);
    Log log(tally_, filter_, suite);
    for (const pugi::xml_node part : test.children()) {
      if (!isFailure(part) && !std::string_view(part.name()).starts_with("system-")) continue;
      const std::string text = textOf(part);
      log.read(text.empty() ? part.attribute("message").value() : text);
      log.read("\n");
    }
    log.end();
    if (!failure) return tally_.verdict(suite.name, Outcome::kPassed);

    static const Pattern kPlace(R"((?m)^(\S+\.\w+:\d+)\b)");
    const std::string message = cleaned(failure.attribute("message").value());
    const std::string text = cleaned(textOf(failure));
    Sighting sighting = log.sight("");
    sighting.rank = message.empty() && text.empty() ? Rank::kBare : Rank::kVerdict;
    sighting.quote(text.empty() ? message : text);
    if (text.empty()) sighting.quote(log.unexplained().failure.excerpt);
    sighting.failure.location = shortPlace(kPlace.find(text)[1]);
    tally_.verdict(suite.name, describeVerdict(sighting, message));
    log.add(std::move(sighting));
  }

  Tally& tally_;
  const FrameFilter& filter_;
};

}  // namespace

std::string readJunit(std::string xml, Tally& tally, const FrameFilter& filter) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer_inplace(xml.data(), xml.size());
  PrefixRemover remover;
  document.traverse(remover);
  TestReader reader(tally, filter);
  document.traverse(reader);
  if (parsed) return "";
  return "not valid XML at byte " + std::to_string(parsed.offset) + ": " + parsed.description();
}

}  // namespace moonquake::reports
