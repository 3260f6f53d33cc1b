// Recognises how a CI system, a shell, make or a launcher reports that a process has ended.
#include "reports/triage/shapes/common.h"
#include "reports/triage/termination.h"

namespace moonquake::reports::exit_shape {
namespace {

constexpr std::string_view kMarker =
    R"([Ee]xit(?:ed with)?(?: ?code| status)[:=]? ?-?\d|return ?code[:=]? ?-9|died with <Signals)"
    R"(|make(?:\[\d+\])?: \*\*\* |ninja: build stopped|Killed|Segmentation fault|\(core dumped\))"
    R"(|exceeded the maximum execution time|has timed out after|DUE TO TIME LIMIT)"
    R"(|The operation was canceled)";

// This matches only the status of a whole job or step, since the job may expect any other.
const Regex kJobStatus(
    R"((?:Process completed with exit code|Job failed: (?:command terminated with )?exit \w+)"
    R"(|script returned exit code|The command exited with status) (-?\d+))");
const Regex kKilled(R"((?:^|\d+ )Killed(?:$|  )|\] Killed$|SIGKILL: 9)"
                    R"(|(?:code|status|\] Error)[:=]? ?(?:137|-9)\b)");
const Regex kFatalSignal(
    R"((?:^|\d+ )(Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception))"
    R"((?:$|  | ?\(core dumped\)))");
const Regex kTimeLimit("maximum execution time|has timed out after|DUE TO TIME LIMIT");
const Regex kGaveUp(
    R"(: \*\*\* .*(?:Error \d+|Stop\.)$|ninja: build stopped|operation was canceled)");
// After reporting one of these, a sanitizer either continues or aborts.
const Regex kNonFatalKinds("^(?:leak|undefined-behavior|data-race|lock-order-inversion)$");

constexpr std::string_view kTimedOutStatus = "124";
constexpr std::string_view kTerminatedStatus = "143";

void addKill(ProcessLog& process, std::string_view line, SightingRank rank) {
  FailureSighting sighting = process.newSighting(line);
  describeKill(sighting);
  sighting.rank = rank;
  sighting.transient = rank != SightingRank::kJobDied;
  process.add(std::move(sighting));
}

/// A stopped job is a failure of its own, unless it was stopped in a hang that is already reported.
SightingRank rankOfStop(ProcessLog& process) {
  return process.log().lastFailureKind() == "hang" ? SightingRank::kNoDetail
                                                   : SightingRank::kJobDied;
}

/// A job that a signal killed is a failure of its own, unless an earlier report explains the crash.
SightingRank rankOfCrash(ProcessLog& process, bool aborted) {
  const std::string kind = process.log().lastFailureKind();
  const bool already_reported =
      !kind.empty() && kind != "test-failure" && (aborted || !kNonFatalKinds.foundIn(kind));
  return already_reported ? SightingRank::kExitStatus : SightingRank::kJobDied;
}

void addTimeout(ProcessLog& process) {
  FailureSighting sighting = process.log().unexplainedFailure();
  sighting.failure.kind = "timeout";
  sighting.failure.title = "the job ran out of time";
  sighting.key = normalizeMessage(fileNameOf(process.log().collector().input()));
  sighting.rank = rankOfStop(process);
  process.add(std::move(sighting));
}

void addCrash(ProcessLog& process, std::string_view line, std::string_view how, SightingRank rank) {
  FailureSighting sighting = process.newSighting(line, "crash");
  sighting.key = how;
  sighting.failure.title = "a crash with no stack (" + sighting.key + ")";
  if (!sighting.test.empty()) sighting.describeByTest("crash");
  sighting.rank = rank;
  sighting.transient = rank != SightingRank::kJobDied;
  process.add(std::move(sighting));
}

void endJob(ProcessLog& process, std::string_view line, std::string_view status) {
  if (status == "0") return process.log().collector().clearTransient();
  if (status == "137" || status == "-9") {
    addKill(process, line, SightingRank::kRootCause);
  } else if (status == "139") {
    addCrash(process, line, "Segmentation fault", rankOfCrash(process, false));
  } else if (status == "134") {
    addCrash(process, line, "Aborted", rankOfCrash(process, true));
  } else if (status == kTimedOutStatus) {
    addTimeout(process);
  } else if (status == kTerminatedStatus) {
    addKill(process, line, rankOfStop(process));
  } else if (process.inCase()) {
    addCrash(process, line, "exit", SightingRank::kExitStatus);
  }
  process.log().onJobFailed();
}

bool begin(std::string_view line, ProcessLog& process) {
  if (const RegexMatch job = kJobStatus.find(line)) {
    endJob(process, line, job[1]);
  } else if (kKilled.foundIn(line)) {
    addKill(process, line, SightingRank::kExitStatus);
  } else if (const RegexMatch fatal_signal = kFatalSignal.find(line)) {
    addCrash(process, line, fatal_signal[1], SightingRank::kExitStatus);
  } else if (kTimeLimit.foundIn(line)) {
    addTimeout(process);
  } else if (kGaveUp.foundIn(line)) {
    process.log().onJobFailed();
  } else {
    return false;
  }
  return true;
}

}  // namespace

LogShape shape() { return {kMarker, begin}; }

}  // namespace moonquake::reports::exit_shape
