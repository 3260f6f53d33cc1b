// The console output of `moonquake run`. It is read back into a run, and so has the signatures of
// results.json; but that has the whole of what a process printed, and outranks it.
#include "reports/triage/run_reader.h"
#include "reports/triage/shapes/common.h"

namespace moonquake::reports::campaign_shape {
namespace {

constexpr std::size_t kMostOutput = 32 << 10;

const Pattern kFail(R"(^FAIL (.+?)  seed \d+  (\w+)(,)?)");
const Pattern kPass(R"(^pass (.+?)  \d+ passed)");
const Pattern kNamed(R"(^  ([a-z]+): (.*))");

class CampaignReport : public Report {
 public:
  CampaignReport(Process& process, const Match& heading)
      : runner_(process.sight("").suite), promise_(heading[2]), several_(!heading[3].empty()) {
    run_.scenario = heading[1];
    run_.verdict = Verdict::kFail;
  }

  Step take(const Line& line) override {
    const std::string_view text = line.text;
    if (line.cued && kFail.in(text)) return Step::kPast;
    if (!text.starts_with("  ")) return Step::kNotMine;
    const Match named = kNamed.find(text);
    if (named[1] == "replay") {
      run_.replay = named[2];
      return Step::kLast;
    }
    if (text == "  the process printed:") {
      printing_ = true;
    } else if (text.starts_with("    ")) {
      if (printing_ && run_.output.size() < kMostOutput) run_.output.append(text.substr(4)) += '\n';
    } else if (several_ && named && run_.violations.size() < 8) {
      run_.violations.push_back({std::string(named[1]), std::string(named[2])});
    } else if (run_.violations.empty()) {
      run_.violations.push_back({promise_, std::string(trimmed(text))});
    } else if (std::string& story = run_.violations.back().message; story.size() < kMostOutput) {
      story.append("\n").append(trimmed(text));
    }
    return Step::kMine;
  }

  void finish(Process& process) override {
    // Inside a test, a failed run is that test's business.
    if (!runner_.empty()) return;
    if (run_.violations.empty()) run_.violations.push_back({promise_, ""});
    readRun(run_, process.log().tally(), process.log().filter(), Rank::kCase);
  }

 private:
  std::string runner_;
  std::string promise_;
  bool several_;
  bool printing_ = false;
  Run run_;
};

/// Notes what a line of `run`, `explore`, `sweep` or `report` says was left untested.
void readCaveats(std::string_view line, Tally& tally) {
  static const Pattern kScenario(R"(^(?:pass|skip|FAIL|INCONCLUSIVE) .+?  (?:seed \d|\d+ \w))");
  static const Pattern kTotals(
      R"(^(no runs|(?:\d+ (?:passed|failed|inconclusive|skipped)(?:, )?)+) in \d+(?:\.\d s| files?)(;.*)?$)");
  static const Pattern kShort("inconclusive|; stopped with |; runs are missing");
  static const Pattern kJudged(R"(\d (?:passed|failed|benchmark))");
  static const Pattern kRefusal(
      R"(moonquake: (the command did not finish|errors in \d+ of \d+ files?)$)");
  static const Pattern kNotJudged("; not judged: (.*)");
  if (const Match refusal = kRefusal.find(line)) return tally.addGap(refusal[1]);
  if (kTotals.in(line)) {
    tally.in_campaign = false;
    if (kShort.in(line)) tally.addGap(line);
    (kJudged.in(line) ? tally.ran_something : tally.ran_nothing) = true;
  } else if (kScenario.in(line)) {
    tally.in_campaign = true;
  } else {
    return;
  }
  tally.addNotJudged(kNotJudged.find(line)[1]);
}

bool begin(std::string_view line, Process& process) {
  // Inside a test, a campaign is that test's business.
  if (process.sight("").test.empty()) readCaveats(line, process.log().tally());
  if (const Match heading = kFail.find(line)) {
    process.open(std::make_unique<CampaignReport>(process, heading));
    return true;
  }
  const Match passed = kPass.find(line);
  if (passed) process.log().tally().verdict(testName(passed[1]), Outcome::kPassed);
  return passed.found;
}

}  // namespace

Shape shape() {
  return {R"(  seed \d+  \w|  \d+ (?:passed|failed|inconclusive|skipped)[;,]|INCONCLUSIVE )"
          R"(|(?:passed|failed|inconclusive|skipped|no runs) in \d+(?:\.\d s| file))"
          R"(|moonquake: (?:the command did not finish|errors in ))",
          begin};
}

}  // namespace moonquake::reports::campaign_shape
