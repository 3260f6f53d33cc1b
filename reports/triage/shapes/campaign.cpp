// Recognises the console output of `moonquake run`. It is parsed back into a RunResult, and so gets
// the same signatures as results.json. That file has a process's whole output, and so outranks it.
#include "reports/triage/run_reader.h"
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::campaign_shape {
namespace {

constexpr std::size_t kMaxOutputBytes = 32 << 10;

const Regex kFail(R"(^FAIL (.+?)  seed \d+  (\w+)(,)?)");
const Regex kPass(R"(^pass (.+?)  \d+ passed)");
const Regex kLabelledLine(R"(^  ([a-z]+): (.*))");

class FailedRunParser : public ReportParser {
 public:
  FailedRunParser(ProcessLog& process, const RegexMatch& heading)
      : runner_test_(process.newSighting("").runner_test),
        promise_(heading[2]),
        several_promises_(!heading[3].empty()) {
    run_.scenario = heading[1];
    run_.verdict = Verdict::kFail;
  }

  LineResult parseLine(const LogLine& line) override {
    const std::string_view text = line.text;
    if (line.has_marker && kFail.foundIn(text)) return LineResult::kIgnoredAndEnded;
    if (!text.starts_with("  ")) return LineResult::kIgnored;
    const RegexMatch labelled = kLabelledLine.find(text);
    if (labelled[1] == "replay") {
      run_.replay = labelled[2];
      return LineResult::kConsumedAndEnded;
    }
    if (text == "  the process printed:") {
      in_process_output_ = true;
    } else if (text.starts_with("    ")) {
      if (in_process_output_ && run_.output.size() < kMaxOutputBytes)
        run_.output.append(text.substr(4)) += '\n';
    } else if (several_promises_ && labelled && run_.violations.size() < 8) {
      run_.violations.push_back({std::string(labelled[1]), std::string(labelled[2])});
    } else if (run_.violations.empty()) {
      run_.violations.push_back({promise_, std::string(trimmed(text))});
    } else if (std::string& message = run_.violations.back().message;
               message.size() < kMaxOutputBytes) {
      message.append("\n").append(trimmed(text));
    }
    return LineResult::kConsumed;
  }

  void finish(ProcessLog& process) override {
    // Inside a test, a failed run may be expected, so only that test's own result counts.
    if (!runner_test_.empty()) return;
    if (run_.violations.empty()) run_.violations.push_back({promise_, ""});
    readRun(run_, process.log().collector(), process.log().filter(), SightingRank::kCaseFailed);
  }

 private:
  std::string runner_test_;
  std::string promise_;
  bool several_promises_;
  bool in_process_output_ = false;
  RunResult run_;
};

/// Notes what a line of `run`, `explore`, `sweep` or `report` says was left untested.
void readCaveats(std::string_view line, FailureCollector& collector) {
  static const Regex kScenario(R"(^(?:pass|skip|FAIL|INCONCLUSIVE) .+?  (?:seed \d|\d+ \w))");
  static const Regex kTotals(
      R"(^(no runs|(?:\d+ (?:passed|failed|inconclusive|skipped)(?:, )?)+) in \d+(?:\.\d s| files?)(;.*)?$)");
  static const Regex kIncomplete("inconclusive|; stopped with |; runs are missing");
  static const Regex kJudged(R"(\d (?:passed|failed|benchmark))");
  static const Regex kRefusal(
      R"(moonquake: (the command did not finish|errors in \d+ of \d+ files?)$)");
  static const Regex kNotJudged("; not judged: (.*)");
  if (const RegexMatch refusal = kRefusal.find(line)) return collector.addGap(refusal[1]);
  if (kTotals.foundIn(line)) {
    collector.in_campaign = false;
    if (kIncomplete.foundIn(line)) collector.addGap(line);
    (kJudged.foundIn(line) ? collector.ran_something : collector.ran_nothing) = true;
  } else if (kScenario.foundIn(line)) {
    collector.in_campaign = true;
  } else {
    return;
  }
  collector.addNotJudged(kNotJudged.find(line)[1]);
}

bool begin(std::string_view line, ProcessLog& process) {
  // Inside a test, a campaign's caveats concern only that test.
  if (process.newSighting("").test.empty()) readCaveats(line, process.log().collector());
  if (const RegexMatch heading = kFail.find(line)) {
    process.openReport(std::make_unique<FailedRunParser>(process, heading));
    return true;
  }
  const RegexMatch passed = kPass.find(line);
  if (passed)
    process.log().collector().addTestOutcome(cleanTestName(passed[1]), TestOutcome::kPassed);
  return passed.found;
}

}  // namespace

LogShape shape() {
  return {R"(  seed \d+  \w|  \d+ (?:passed|failed|inconclusive|skipped)[;,]|INCONCLUSIVE )"
          R"(|(?:passed|failed|inconclusive|skipped|no runs) in \d+(?:\.\d s| file))"
          R"(|moonquake: (?:the command did not finish|errors in ))",
          begin};
}

}  // namespace moonquake::reports::campaign_shape
