// How a CI system, a shell, make or a launcher says that a process has ended.
#include "reports/triage/shapes/common.h"
#include "reports/triage/termination.h"

namespace moonquake::reports::exit_shape {
namespace {

constexpr std::string_view kCue =
    R"([Ee]xit(?:ed with)?(?: ?code| status)[:=]? ?-?\d|return ?code[:=]? ?-9|died with <Signals)"
    R"(|make(?:\[\d+\])?: \*\*\* |ninja: build stopped|Killed|Segmentation fault|\(core dumped\))"
    R"(|exceeded the maximum execution time|has timed out after|DUE TO TIME LIMIT)"
    R"(|The operation was canceled)";

// The status of a whole job or step. Any other may be one that the job expects.
const Pattern kJobStatus(
    R"((?:Process completed with exit code|Job failed: (?:command terminated with )?exit \w+)"
    R"(|script returned exit code|The command exited with status) (-?\d+))");
const Pattern kKilled(R"((?:^|\d+ )Killed(?:$|  )|\] Killed$|SIGKILL: 9)"
                      R"(|(?:code|status|\] Error)[:=]? ?(?:137|-9)\b)");
const Pattern kDied(
    R"((?:^|\d+ )(Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception))"
    R"((?:$|  | ?\(core dumped\)))");
const Pattern kTimeLimit("maximum execution time|has timed out after|DUE TO TIME LIMIT");
const Pattern kGaveUp(
    R"(: \*\*\* .*(?:Error \d+|Stop\.)$|ninja: build stopped|operation was canceled)");
// A sanitizer reports these and goes on, or aborts.
const Pattern kSurvived("^(?:leak|undefined-behavior|data-race|lock-order-inversion)$");

constexpr std::string_view kTimedOut = "124";
constexpr std::string_view kTerminated = "143";

void addKill(Process& process, std::string_view line, Rank rank) {
  Sighting sighting = process.sight(line);
  describeKill(sighting);
  sighting.rank = rank;
  sighting.transient = rank != Rank::kEnding;
  process.add(std::move(sighting));
}

/// A job that was stopped is news, unless it was stopped in a hang that is already told.
Rank rankOfStop(Process& process) {
  return process.log().lastKind() == "hang" ? Rank::kBare : Rank::kEnding;
}

/// Likewise for one that died of a signal.
Rank rankOfDeath(Process& process, bool aborted) {
  const std::string kind = process.log().lastKind();
  const bool told = !kind.empty() && kind != "test-failure" && (aborted || !kSurvived.in(kind));
  return told ? Rank::kVerdict : Rank::kEnding;
}

void addTimeout(Process& process) {
  Sighting sighting = process.log().unexplained();
  sighting.failure.kind = "timeout";
  sighting.failure.title = "the job ran out of time";
  sighting.key = generalised(fileOf(process.log().tally().input()));
  sighting.rank = rankOfStop(process);
  process.add(std::move(sighting));
}

void addCrash(Process& process, std::string_view line, std::string_view how, Rank rank) {
  Sighting sighting = process.sight(line, "crash");
  sighting.key = how;
  sighting.failure.title = "a crash with no stack (" + sighting.key + ")";
  if (!sighting.test.empty()) sighting.blameTest("crash");
  sighting.rank = rank;
  sighting.transient = rank != Rank::kEnding;
  process.add(std::move(sighting));
}

void endJob(Process& process, std::string_view line, std::string_view status) {
  if (status == "0") return process.log().tally().wentOn();
  if (status == "137" || status == "-9") {
    addKill(process, line, Rank::kCause);
  } else if (status == "139") {
    addCrash(process, line, "Segmentation fault", rankOfDeath(process, false));
  } else if (status == "134") {
    addCrash(process, line, "Aborted", rankOfDeath(process, true));
  } else if (status == kTimedOut) {
    addTimeout(process);
  } else if (status == kTerminated) {
    addKill(process, line, rankOfStop(process));
  } else if (process.inCase()) {
    addCrash(process, line, "exit", Rank::kVerdict);
  }
  process.log().jobFailed();
}

bool begin(std::string_view line, Process& process) {
  if (const Match job = kJobStatus.find(line)) {
    endJob(process, line, job[1]);
  } else if (kKilled.in(line)) {
    addKill(process, line, Rank::kVerdict);
  } else if (const Match died = kDied.find(line)) {
    addCrash(process, line, died[1], Rank::kVerdict);
  } else if (kTimeLimit.in(line)) {
    addTimeout(process);
  } else if (kGaveUp.in(line)) {
    process.log().jobFailed();
  } else {
    return false;
  }
  return true;
}

}  // namespace

Shape shape() { return {kCue, begin}; }

}  // namespace moonquake::reports::exit_shape
